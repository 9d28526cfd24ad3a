package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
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
		}
		if step == "len" {
			return len(value)
		}
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i < len(value) {
			return lookUp(value[i], rest)
		}
		if step == "len" {
			return len(value)
		}
		if step == "*" {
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

// field returns the part of the answer at a path.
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
