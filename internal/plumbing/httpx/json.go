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
	"qpacer/internal/plumbing/schema"
	"qpacer/policy"
	"qpacer/wire"
)

// maxListItems is the length of the longest list that any route takes. A longer one is refused before it is built.
const maxListItems = wire.MaxPolicies

// Merge reads a JSON object over a value, as a merge patch: fields that it leaves out stay, and null
// resets one. It writes through none of the value's pointers. It refuses what json.Unmarshal lets
// through, such as a misspelt or repeated field, with a problem that names the field and the fix.
func Merge[T any](body []byte, into *T) error {
	body = TrimBOM(body)
	switch {
	case !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")):
		return wire.InvalidRequest.Errorf(`the body must be a JSON object, such as {"field": "value"}`)
	case !utf8.Valid(body):
		return wire.InvalidRequest.Errorf("the body is not UTF-8: save it in that encoding")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, &skipped{})); ok {
		line := 1 + bytes.Count(body[:syntax.Offset], []byte("\n"))
		return wire.InvalidRequest.Errorf("line %d is not valid JSON (%v): check its quotes, commas and braces", line, syntax)
	}
	r := reader{json.NewDecoder(bytes.NewReader(body))}
	r.UseNumber()
	return r.value("", reflect.ValueOf(into).Elem())
}

// skipped takes any JSON value, and keeps nothing.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// reader reads JSON that is known to be valid, so its decoder cannot fail.
type reader struct{ *json.Decoder }

func (r reader) value(path string, into reflect.Value) error {
	t := into.Type()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if !isComposite(t) {
		var text json.RawMessage
		_ = r.Decode(&text)
		return leaf(path, text, into, t)
	}
	token, _ := r.Token()
	isList := t.Kind() == reflect.Slice
	isNew := into.Kind() == reflect.Pointer && into.IsNil()
	switch {
	case token == nil:
		into.SetZero()
		return nil
	case isList && token != json.Delim('['):
		return wire.InvalidRequest.Fieldf(path, "give a list, in brackets")
	case isList:
		return r.list(path, detach(into))
	case token != json.Delim('{'):
		return wire.InvalidRequest.Fieldf(path, "give an object, in braces")
	case t.Kind() == reflect.Map:
		return r.mapping(path, detach(into))
	}
	return r.object(path, detach(into), isNew)
}

func isComposite(t reflect.Type) bool {
	return (t.Kind() == reflect.Struct || t.Kind() == reflect.Map || t.Kind() == reflect.Slice) &&
		!reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// detach points a pointer at a copy of its own, and returns that. Any other value comes back as it is.
func detach(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Pointer {
		return v
	}
	own := reflect.New(v.Type().Elem())
	if !v.IsNil() {
		own.Elem().Set(v.Elem())
	}
	v.Set(own)
	return own.Elem()
}

func (r reader) list(path string, into reflect.Value) error {
	into.Set(reflect.MakeSlice(into.Type(), 0, 0))
	for i := 0; r.More(); i++ {
		if i == maxListItems {
			return wire.InvalidRequest.Fieldf(path, "give %d at most", maxListItems)
		}
		into.Set(reflect.Append(into, reflect.Zero(into.Type().Elem())))
		if err := r.value(field.Item(path, i), into.Index(i)); err != nil {
			return err
		}
	}
	_, err := r.Token()
	return err
}

// members calls read with each key of an object and its path, and returns the keys.
func (r reader) members(path string, read func(key, path string) error) (map[string]bool, error) {
	seen := map[string]bool{}
	for r.More() {
		token, _ := r.Token()
		key, _ := token.(string)
		at := strings.TrimPrefix(fmt.Sprintf("%s.%.80s", path, key), ".")
		if seen[key] {
			return nil, wire.InvalidRequest.Errorf("the field %q is given twice: keep one", at).At(at)
		}
		seen[key] = true
		if err := read(key, at); err != nil {
			return nil, err
		}
	}
	_, err := r.Token()
	return seen, err
}

func (r reader) mapping(path string, into reflect.Value) error {
	into.Set(reflect.MakeMap(into.Type()))
	_, err := r.members(path, func(key, at string) error {
		value := reflect.New(into.Type().Elem()).Elem()
		err := r.value(at, value)
		into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), value)
		return err
	})
	return err
}

// object insists on the required fields of an optional object that is new, since their zero values would pass for an answer.
func (r reader) object(path string, into reflect.Value, isNew bool) error {
	fields := schema.FieldsOf(into.Type())
	given, err := r.members(path, func(key, at string) error {
		f, known := fields.ByKey[key]
		switch {
		case !known:
			return wire.InvalidRequest.Errorf("unknown field %q: the fields here are %s", at, strings.Join(fields.Writable, ", ")).At(at)
		case schema.ReadOnly(f) && (f.Type.Kind() == reflect.Pointer || isComposite(f.Type)):
			return r.Decode(&skipped{})
		}
		return r.value(at, into.FieldByIndex(f.Index))
	})
	for _, key := range fields.Writable {
		if err == nil && isNew && !given[key] && fields.ByKey[key].Tag.Get("validate") == "required" {
			err = wire.InvalidRequest.Fieldf(path+"."+key, "give it too, as it has no value yet")
		}
	}
	return err
}

// leaf reads a value of type t, which into is or points to.
func leaf(path string, text []byte, into reflect.Value, t reflect.Type) error {
	into.SetZero()
	err := json.Unmarshal(text, into.Addr().Interface())
	if err == nil {
		return nil
	}
	into = detach(into)
	var want string
	switch _, mismatched := errors.AsType[*json.UnmarshalTypeError](err); {
	case t == reflect.TypeFor[time.Time]():
		moment, err := policy.ParseTime(strings.Trim(string(text), `"`))
		if err != nil {
			return wire.InvalidRequest.Fieldf(path, "%w", err)
		}
		into.Set(reflect.ValueOf(moment))
		return nil
	case t.Kind() == reflect.Uint64 && isRoundedMaximum(string(text)):
		into.SetUint(math.MaxUint64)
		return nil
	case mismatched && t.Kind() == reflect.String:
		want = "a string, in quotes"
	case mismatched && t.Kind() == reflect.Bool:
		want = "true or false"
	case mismatched && (into.CanInt() || into.CanUint()):
		want = schema.Range(into, true)
	default:
		return wire.InvalidRequest.Fieldf(path, "%w", err)
	}
	return wire.InvalidRequest.Fieldf(path, "give %s, not %.40s", want, bytes.Join(bytes.Fields(text), []byte(" ")))
}

// isRoundedMaximum knows the largest uint64, which is many cards' max_mr_size, after JavaScript or jq has held it as a double.
func isRoundedMaximum(number string) bool {
	value, err := strconv.ParseFloat(number, 64)
	return err == nil && value == math.MaxUint64
}
