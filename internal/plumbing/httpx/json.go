package httpx

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"qpacer/internal/plumbing/field"
	"qpacer/internal/plumbing/strict"
	"qpacer/policy"
	"qpacer/wire"
)

const (
	// maxListItems is the length of the longest list that any route takes. A longer one is refused before it is built.
	maxListItems = wire.MaxPolicies
	// maxKeyShown is how many characters of a key an error repeats.
	maxKeyShown = 80
)

var bodyDecoder = strict.Decoder{ReadOnlyScalars: true, EmptyMaps: true}

// Merge reads a JSON object over a value, as a merge patch: fields that it leaves out stay, and null
// resets one. It writes through none of the value's pointers. It refuses what json.Unmarshal lets
// through, such as a misspelt or repeated field, with a problem that names the field and the fix.
func Merge[T any](body []byte, into *T) error {
	body = TrimBOM(body)
	if err := checkSyntax(body); err != nil {
		return err
	}

	tokens := json.NewDecoder(bytes.NewReader(body))
	tokens.UseNumber()
	return bodyDecoder.Decode(&jsonInput{tokens: tokens}, reflect.ValueOf(into).Elem())
}

// checkSyntax refuses a body that is not one valid JSON object.
func checkSyntax(body []byte) error {
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return wire.InvalidRequest.Errorf(`the body must be a JSON object, such as {"field": "value"}`)
	}
	if !utf8.Valid(body) {
		return wire.InvalidRequest.Errorf("the body is not UTF-8: save it in that encoding")
	}

	err := json.Unmarshal(body, &skipped{})
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(body[:syntax.Offset], []byte("\n"))
		return wire.InvalidRequest.Errorf("line %d is not valid JSON (%v): check its quotes, commas and braces", line, syntax)
	}
	return nil
}

// skipped takes any JSON value, and keeps nothing.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// jsonInput is the next value in a body, as a strict.Input.
type jsonInput struct {
	// tokens is shared by all of the body's values. It cannot fail, as the body has passed checkSyntax.
	tokens *json.Decoder
	// path names the value in errors, as in "policies[2].rate". It is empty for the whole body.
	path string
	// text is a scalar as it was written. Open sets it.
	text json.RawMessage
	// seen holds an object's keys. EachMember sets it.
	seen map[string]bool
}

func (in *jsonInput) Open(shape strict.Shape) (isNull bool, err error) {
	if shape == strict.Scalar {
		err := in.tokens.Decode(&in.text)
		return string(in.text) == "null", err
	}

	token, err := in.tokens.Token()
	switch {
	case err != nil:
		return false, err
	case token == nil:
		return true, nil
	case shape == strict.List && token != json.Delim('['):
		return false, wire.InvalidRequest.Fieldf(in.path, "give a list, in brackets")
	case shape != strict.List && token != json.Delim('{'):
		return false, wire.InvalidRequest.Fieldf(in.path, "give an object, in braces")
	}
	return false, nil
}

func (in *jsonInput) Skip() error { return in.tokens.Decode(&skipped{}) }

func (in *jsonInput) EachItem(visit func(strict.Input) error) error {
	item := &jsonInput{} // one serves for all, to save allocations
	for i := 0; in.tokens.More(); i++ {
		if i == maxListItems {
			return wire.InvalidRequest.Fieldf(in.path, "give %d at most", maxListItems)
		}

		*item = jsonInput{tokens: in.tokens, path: field.Item(in.path, i)}
		if err := visit(item); err != nil {
			return err
		}
	}
	_, err := in.tokens.Token() // the closing bracket
	return err
}

func (in *jsonInput) EachMember(visit func(string, strict.Input) error) error {
	in.seen = map[string]bool{}
	member := &jsonInput{} // one serves for all, to save allocations
	for in.tokens.More() {
		token, _ := in.tokens.Token()
		key, _ := token.(string)
		path := in.pathOf(key)
		if in.seen[key] {
			return wire.InvalidRequest.Errorf("the field %q is given twice: keep one", path).At(path)
		}
		in.seen[key] = true

		*member = jsonInput{tokens: in.tokens, path: path}
		if err := visit(key, member); err != nil {
			return err
		}
	}
	_, err := in.tokens.Token() // the closing brace
	return err
}

// pathOf returns the path of one of an object's members.
func (in *jsonInput) pathOf(key string) string {
	if len(key) > maxKeyShown {
		key = fmt.Sprintf("%.*s", maxKeyShown, key)
	}
	if in.path == "" {
		return key
	}
	return in.path + "." + key
}

func (in *jsonInput) UnknownKey(known []string) error {
	return wire.InvalidRequest.Errorf("unknown field %q: the fields here are %s", in.path, strings.Join(known, ", ")).At(in.path)
}

func (in *jsonInput) Require(key string) error {
	if !in.seen[key] {
		return wire.InvalidRequest.Fieldf(in.pathOf(key), "give it too, as it has no value yet")
	}
	return nil
}

func (in *jsonInput) Scalar(into reflect.Value) error {
	err := json.Unmarshal(in.text, into.Addr().Interface())
	switch {
	case err == nil:
		return nil
	case into.Type() == reflect.TypeFor[time.Time]():
		return in.looseTime(into)
	case into.Kind() == reflect.Uint64 && isRoundedMaximum(string(in.text)):
		into.SetUint(math.MaxUint64)
		return nil
	}
	return in.explain(err, into)
}

// looseTime reads a time that is not in RFC 3339, but in another spelling that people and programs use.
func (in *jsonInput) looseTime(into reflect.Value) error {
	moment, err := policy.ParseTime(strings.Trim(string(in.text), `"`))
	if err != nil {
		return wire.InvalidRequest.Fieldf(in.path, "%w", err)
	}
	into.Set(reflect.ValueOf(moment))
	return nil
}

// isRoundedMaximum recognises the largest uint64 after JavaScript or jq has rounded it to a double.
// Many cards report that number as their max_mr_size.
func isRoundedMaximum(number string) bool {
	value, err := strconv.ParseFloat(number, 64)
	return err == nil && value == math.MaxUint64
}

// explain turns json.Unmarshal's error, which may speak of Go's types, into one that says what to give.
func (in *jsonInput) explain(err error, into reflect.Value) error {
	_, wrongType := errors.AsType[*json.UnmarshalTypeError](err)
	isInteger := into.CanInt() || into.CanUint()

	var want string
	switch {
	case wrongType && into.Kind() == reflect.String:
		want = "a string, in quotes"
	case wrongType && into.Kind() == reflect.Bool:
		want = "true or false"
	case wrongType && isInteger:
		want = strict.Range(into, true)
	default:
		return wire.InvalidRequest.Fieldf(in.path, "%w", err)
	}
	oneLine := bytes.Join(bytes.Fields(in.text), []byte(" "))
	return wire.InvalidRequest.Fieldf(in.path, "give %s, not %.40s", want, oneLine)
}
