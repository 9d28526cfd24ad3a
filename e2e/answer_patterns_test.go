package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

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

// match is has for a caller that wants the mismatch as an error.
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
	list, isList := got.([]any)
	switch {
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
		highest, _ := strconv.ParseUint(bounds[2], 10, 64)
		openEnded := bounds[2] == ""
		return err == nil && number >= lowest && (openEnded || number <= highest)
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
