package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// answer is a response, or a part of one. It is read as plain JSON and not into the product's types,
// so that renaming a field fails the tests as it would fail a user's script.
type answer struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	body    string
	value   any
}

func newAnswer(t *testing.T, request string, response *http.Response, body []byte) *answer {
	a := &answer{t: t, request: request, status: response.StatusCode, header: response.Header, body: string(body)}
	if strings.HasSuffix(response.Header.Get("Content-Type"), "json") {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		_ = decoder.Decode(&a.value) // the specification's check reports bad JSON
	}
	return a
}

func (a *answer) String() string {
	return fmt.Sprintf("%s\n-> %d %.1200s", a.request, a.status, a.body)
}

func (a *answer) is(status int) *answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%s\nwant status %d", a, status)
	}
	return a
}

// fails checks a problem's status, and words that its detail must have.
func (a *answer) fails(status int, words ...string) *answer {
	a.t.Helper()
	if a.status != status {
		a.t.Errorf("%s\nwant status %d", a, status)
		return a
	}
	for _, word := range words {
		if !strings.Contains(a.text("detail"), word) {
			a.t.Errorf("%s\nwant %q in its detail", a, word)
		}
	}
	return a
}

// says checks a text answer.
func (a *answer) says(texts ...string) {
	a.t.Helper()
	for _, text := range texts {
		if !strings.Contains(a.body, text) {
			a.t.Errorf("%s\nwant %q in it", a, text)
		}
	}
}

// absent is the value of a field that is not there.
const absent = "absent"

// at follows a path such as "items.0.name". In a list, "len" is its length and "*" each item.
func (a *answer) at(path string) any { return lookUp(a.value, path) }

func lookUp(value any, path string) any {
	if path == "" {
		return value
	}
	step, rest, _ := strings.Cut(path, ".")
	switch value := value.(type) {
	case map[string]any:
		if child, found := value[step]; found {
			return lookUp(child, rest)
		} else if step == "len" {
			return len(value)
		}
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i < len(value) {
			return lookUp(value[i], rest)
		} else if step == "len" {
			return len(value)
		} else if step == "*" {
			each := make([]any, len(value))
			for i, item := range value {
				each[i] = lookUp(item, rest)
			}
			return each
		}
	}
	return absent
}

func (a *answer) text(path string) string { return fmt.Sprint(a.at(path)) }

func (a *answer) number(path string) float64 {
	a.t.Helper()
	number, err := strconv.ParseFloat(a.text(path), 64)
	if err != nil {
		a.t.Fatalf("%s\nwant a number at %s", a, path)
	}
	return number
}

func (a *answer) field(path string) *answer {
	part := *a
	part.value = a.at(path)
	text, _ := json.Marshal(part.value)
	part.body = string(text)
	return &part
}

func (a *answer) items() (items []*answer) {
	for i := range int(a.number("items.len")) {
		items = append(items, a.field("items."+strconv.Itoa(i)))
	}
	return items
}

// has checks a pattern, which is the inside of a YAML mapping whose keys are paths. Fields that it does
// not name may be anything, and a list must match item for item. Besides plain values it takes
// absent, "~text" for a string that contains text, and ranges such as 990..1010 and "1..".
func (a *answer) has(pattern string) *answer {
	a.t.Helper()
	if err := a.match(pattern); err != nil {
		a.t.Error(err)
	}
	return a
}

func (a *answer) match(pattern string) error {
	a.t.Helper()
	var want yaml.Node
	if err := yaml.Unmarshal([]byte("{"+pattern+"}"), &want); err != nil {
		a.t.Fatalf("the pattern %q: %v", pattern, err)
	}
	if err := match(a.value, want.Content[0], ""); err != nil {
		return fmt.Errorf("%s\n%w", a, err)
	}
	return nil
}

func match(got any, want *yaml.Node, path string) error {
	var errs []error
	switch list, isList := got.([]any); {
	case want.Kind == yaml.MappingNode:
		for i := 0; i < len(want.Content); i += 2 {
			key := want.Content[i].Value
			errs = append(errs, match(lookUp(got, key), want.Content[i+1], path+"."+key))
		}
	case want.Kind == yaml.SequenceNode && isList && len(list) == len(want.Content):
		for i, item := range list {
			errs = append(errs, match(item, want.Content[i], path+"."+strconv.Itoa(i)))
		}
	case want.Kind == yaml.SequenceNode:
		return fmt.Errorf("%s is %.300v, want a list of %d", path, got, len(want.Content))
	case !matchScalar(got, want):
		return fmt.Errorf("%s is %.300v, want %s", path, got, want.Value)
	}
	return errors.Join(errs...)
}

var rangePattern = regexp.MustCompile(`^(\d+)\.\.(\d*)$`)

func matchScalar(got any, want *yaml.Node) bool {
	text := fmt.Sprint(got)
	if want.Tag == "!!null" {
		return got == nil
	}
	if part, partial := strings.CutPrefix(want.Value, "~"); partial {
		return strings.Contains(text, part)
	}
	if bounds := rangePattern.FindStringSubmatch(want.Value); bounds != nil {
		number, err := strconv.ParseUint(text, 10, 64)
		lowest, _ := strconv.ParseUint(bounds[1], 10, 64)
		highest, open := strconv.ParseUint(bounds[2], 10, 64)
		return err == nil && number >= lowest && (open != nil || number <= highest)
	}
	_, isString := got.(string)
	return text == want.Value && isString == (want.Tag == "!!str")
}

func TestPatternsCanFail(t *testing.T) {
	a := newAnswer(t, "", &http.Response{Header: http.Header{"Content-Type": {"application/json"}}}, []byte(`{"n": 5, "s": "abc", "z": null, "l": [{"k": 1}]}`))
	a.has(`n: 4..5, s: ~b, z: null, y: absent, l: [{k: 1}], l.*.k: [1], l.len: 1`)
	for _, wrong := range []string{`n: 6`, `n: "5"`, `n: 6..`, `n: 1..4`, `s: ~x`, `z: absent`, `y: null`, `y: 0`, `l: []`, `l: [{k: 2}]`, `s: {k: 1}`} {
		if a.match(wrong) == nil {
			t.Errorf("%s matches %s", a.body, wrong)
		}
	}
}
