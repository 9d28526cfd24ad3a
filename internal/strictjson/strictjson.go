// Package strictjson reads JSON objects that people wrote. It refuses what encoding/json lets
// through, such as a misspelt or repeated field, and its errors name the field and the fix.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	kjson "sigs.k8s.io/json"
)

// Unmarshal reads one JSON object.
func Unmarshal[T any](data []byte) (T, error) {
	var value T
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return value, errors.New(`the body must be a JSON object, such as {"field": "value"}`)
	}
	if !utf8.Valid(data) {
		return value, errors.New("the body is not UTF-8: save it in that encoding")
	}
	complaints, err := kjson.UnmarshalStrict(data, &value)
	if err != nil {
		return value, explain(data, err, reflect.TypeFor[T]())
	}
	if len(complaints) > 0 {
		return value, explainField(complaints[0], reflect.TypeFor[T]())
	}
	return value, nil
}

func explain(data []byte, err error, root reflect.Type) error {
	if isSyntax, offset := kjson.SyntaxErrorOffset(err); isSyntax {
		line := 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n"))
		return fmt.Errorf("line %d is not valid JSON (%w): check its quotes, commas and braces", line, err)
	}
	path, bad := culprit(part{root, data})
	path = strings.TrimPrefix(path, ".")
	switch _, mismatched := errors.AsType[*json.UnmarshalTypeError](err); {
	case path == "": // a later field of the same name hides it
		return errors.New("a field is given twice: keep one")
	case bad.Type == reflect.TypeFor[time.Time]():
		return fmt.Errorf(`%s: give a time as RFC 3339 has it, such as "2030-01-31T18:00:00Z"`, path)
	case mismatched:
		return fmt.Errorf("%s: give %s, not %.40s", path, describe(bad.Type), bytes.Join(bytes.Fields(bad.data), []byte(" ")))
	}
	return err
}

var indexes = regexp.MustCompile(`\[\d+\]`)

func explainField(complaint error, root reflect.Type) error {
	field, ok := errors.AsType[kjson.FieldError](complaint)
	if !ok {
		return complaint
	}
	if strings.HasPrefix(complaint.Error(), "duplicate") {
		return fmt.Errorf("the field %.200q is given twice: keep one", field.FieldPath())
	}
	parent := root
	for name := range strings.SplitSeq(indexes.ReplaceAllString(field.FieldPath(), ""), ".") {
		child, known := fieldNamed(parent, name)
		if !known {
			break
		}
		parent = child
	}
	var names []string
	for name, field := range fields(parent) {
		if field.Tag.Get("readonly") == "" {
			names = append(names, name)
		}
	}
	return fmt.Errorf("unknown field %.200q: the fields here are %s", field.FieldPath(), strings.Join(names, ", "))
}

func describe(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.String:
		return "a string, in quotes"
	case kind == reflect.Bool:
		return "true or false"
	case kind >= reflect.Int && kind <= reflect.Int64:
		return fmt.Sprintf("a whole number from %d to %d", int64(-1)<<(t.Bits()-1), uint64(1)<<(t.Bits()-1)-1)
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		return fmt.Sprintf("a whole number from 0 to %d", ^uint64(0)>>(64-t.Bits()))
	case kind == reflect.Slice:
		return "a list"
	}
	return "an object"
}
