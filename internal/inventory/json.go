package inventory

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxJSONDepth is how many arrays may enclose a record. rdma prints one or two.
const maxJSONDepth = 4

// startsJSON tells rdma's JSON from a prompt such as "[root@host ~]#".
func startsJSON(text string) bool {
	const space = " \n"
	text = strings.TrimLeft(text, " ")
	for depth := 0; depth <= maxJSONDepth && strings.HasPrefix(text, "["); depth++ {
		text = strings.TrimLeft(text[1:], space)
		if text == "" {
			return true
		}
	}
	text, isObject := strings.CutPrefix(text, "{")
	if !isObject {
		return false
	}
	text = strings.TrimLeft(text, space)
	return text == "" || strings.IndexAny(text[:1], `"[}`) == 0
}

// takeJSON reads the value that text starts with and returns its length.
func (r *reader) takeJSON(text string) (int, error) {
	if err := r.closeOpen(); err != nil {
		return 0, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	j := jsonReader{Decoder: decoder, text: text, line: r.line, emit: r.readRecord}
	err := j.readValue(0)
	var syntax *json.SyntaxError
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return 0, lineError(r.line, "the JSON that starts here is cut short: give the whole output of rdma")
	case errors.As(err, &syntax):
		return 0, lineError(j.currentLine(), "the JSON is broken (%v): redirect the output of rdma to a file, or run it without -j", syntax)
	}
	return int(j.InputOffset()), err
}

// jsonReader streams records, so that a long listing is never held twice.
type jsonReader struct {
	*json.Decoder
	text string
	emit func(*record) error
	// counted is an offset into text, and line is the number of the line that has that offset.
	line, counted int
}

func (j *jsonReader) currentLine() int {
	offset := int(j.InputOffset())
	j.line += strings.Count(j.text[j.counted:offset], "\n")
	j.counted = offset
	return j.line
}

func (j *jsonReader) readValue(depth int) error {
	token, err := j.Token()
	switch {
	case err != nil:
		return err
	case token == json.Delim('{'):
		return j.readObject()
	case token != json.Delim('[') || depth == maxJSONDepth:
		return lineError(j.currentLine(), "this JSON is not rdma's, which is a list of objects")
	}
	for j.More() {
		if err := j.readValue(depth + 1); err != nil {
			return err
		}
	}
	_, err = j.Token()
	return err
}

func (j *jsonReader) readObject() error {
	c := &record{line: j.currentLine(), fromJSON: true}
	for j.More() {
		key, value, err := j.readMember()
		if err != nil {
			return err
		}
		switch strings.ToLower(key) {
		case "ifindex":
		case "ifname":
			// Old versions print "mlx5_0/1".
			var port string
			c.device, port, _ = strings.Cut(value, "/")
			if port != "" {
				c.port = port
			}
		case "port":
			c.port = value
		default:
			if err := c.extend([]string{key, value}); err != nil {
				return err
			}
		}
	}
	if _, err := j.Token(); err != nil {
		return err
	}
	switch {
	case c.device == "" && c.kind() != otherRecord && len(c.words) > 0:
		return lineError(c.line, `this entry has no device name: keep its "ifname"`)
	case c.device == "" || c.port == "" && len(c.words) == 0:
		return nil
	}
	return j.emit(c)
}

// readMember gives a string or number as its text, and null, a list or an object as "".
func (j *jsonReader) readMember() (key, value string, err error) {
	token, err := j.Token()
	if err != nil {
		return "", "", err
	}
	var raw json.RawMessage
	if err := j.Decode(&raw); err != nil {
		return "", "", err
	}
	if isNumeric(string(raw)) {
		value = string(raw)
	} else {
		_ = json.Unmarshal(raw, &value) // anything but a string stays ""
	}
	return fmt.Sprint(token), value, nil
}
