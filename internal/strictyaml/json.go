package strictyaml

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// respellJSON rewrites the JSON that YAML's parser refuses: a tab before a value, values with no "---"
// between them, and in strings "\/", surrogate pairs and some control characters. From the first
// character that only YAML has, the text stays as it is.
func respellJSON(text []byte) []byte {
	if start := bytes.TrimSpace(text); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return text
	}
	out := make([]byte, 0, len(text))
	var last byte // that is not white space
	for ; len(text) > 0; text = text[1:] {
		switch c := text[0]; {
		case c == '\t':
			out = append(out, ' ')
		case c == ' ' || c == '\r' || c == '\n':
			out = append(out, c)
		case c == '{' || c == '[':
			if last == '}' || last == ']' {
				out = append(bytes.TrimSuffix(bytes.TrimRight(out, " "), []byte("\n")), "\n--- "...)
			}
			out, last = append(out, c), c
		case c == '"':
			end := closingQuote(text)
			value, err := jsontext.AppendUnquote(nil, text[:end+1])
			if err != nil {
				return append(out, text...)
			}
			// Each of Go's escapes means the same in YAML.
			out, last, text = strconv.AppendQuote(out, string(value)), c, text[end:]
		case strings.IndexByte(",:}]0123456789+-.E"+"true"+"false"+"null", c) >= 0:
			out, last = append(out, c), c
		default:
			return append(out, text...)
		}
	}
	return out
}

// closingQuote is where the string at the start of text ends, or 0 if it does not.
func closingQuote(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return 0
}
