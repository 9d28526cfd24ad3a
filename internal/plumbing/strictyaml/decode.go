package strictyaml

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"qpacer/internal/plumbing/schema"
	"qpacer/policy"
)

// wholeNumber leaves out what YAML would misread in silence: it cuts 1.5 down to 1, and takes 010 for 8.
var wholeNumber = regexp.MustCompile(`^([-+]?(0|[1-9][0-9_]*)|0x[0-9a-fA-F]+)$`)

// decimal likewise leaves out 010, and what is not finite.
var decimal = regexp.MustCompile(`^[-+]?((0|[1-9][0-9_]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$`)

// Decode fills what into points to: text, a number, a bool, a time, or a struct, map, slice or
// pointer of these. A key with no value is passed over, and so is one that only the server sets.
func (e Entry) Decode(into any) error { return e.decode(reflect.ValueOf(into).Elem()) }

func (e Entry) decode(into reflect.Value) error {
	node := e.Value
	if node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" || e.file.bangs[position{node.Line, node.Column}] {
		return e.Errorf("YAML takes a leading ! for a tag: put the value in quotes")
	} else if e.IsNull() {
		return nil
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch kind := into.Kind(); {
	case kind == reflect.Struct && into.Type() != reflect.TypeFor[time.Time]():
		return e.decodeStruct(into)
	case kind == reflect.Map:
		return e.decodeMap(into)
	case kind == reflect.Slice:
		items, err := e.Items()
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i := 0; err == nil && i < len(items); i++ {
			err = items[i].decode(into.Index(i))
		}
		return err
	}
	return e.decodeScalar(into)
}

func (e Entry) decodeStruct(into reflect.Value) error {
	entries, err := e.Entries()
	fields := schema.FieldsOf(into.Type())
	for i := 0; err == nil && i < len(entries); i++ {
		if field, known := fields.ByKey[entries[i].Key]; !known {
			err = fmt.Errorf("line %d: unknown key %.80q: the keys here are %s", entries[i].Line, entries[i].Key, strings.Join(fields.Writable, ", "))
		} else if !schema.ReadOnly(field) {
			err = entries[i].decode(into.FieldByIndex(field.Index))
		}
	}
	return err
}

func (e Entry) decodeMap(into reflect.Value) error {
	entries, err := e.Entries()
	if len(entries) > 0 {
		into.Set(reflect.MakeMap(into.Type()))
	}
	for i := 0; err == nil && i < len(entries); i++ {
		entry := entries[i]
		value := reflect.New(into.Type().Elem()).Elem()
		key := reflect.ValueOf(entry.Key)
		if value.Kind() == reflect.String {
			value.SetString(entry.Value.Value) // a label may read "null"
		}
		entry.Key = e.Key
		err = entry.decode(value)
		into.SetMapIndex(key, value)
	}
	return err
}

func (e Entry) decodeScalar(into reflect.Value) (err error) {
	node := e.Value
	target := into.Addr().Interface()
	format := e.file.Format
	switch moment, isTime := target.(*time.Time); {
	case isTime:
		*moment, err = policy.ParseTime(node.Value)
		if err != nil {
			return e.Errorf("%w", err)
		}
	case into.Kind() == reflect.String:
		if node.Kind != yaml.ScalarNode {
			return e.mistake("text")
		}
		into.SetString(node.Value) // as typed, so that 1.10 is not 1.1
	case into.Kind() == reflect.Bool:
		if node.Kind != yaml.ScalarNode || node.Decode(target) != nil {
			return e.mistake("true or false, with no quotes")
		}
	case into.CanFloat():
		if !decimal.MatchString(node.Value) || node.Decode(target) != nil {
			return e.mistake("a number such as 2 or 0.5, with no quotes, comma or leading zero")
		}
	case !format.isWholeNumber(node) || node.Decode(target) != nil:
		banned := "quotes, unit or leading zero"
		if !format.Signed {
			banned = "sign, " + banned
		}
		return e.mistake(schema.Range(into, format.Signed) + ", with no " + banned)
	}
	return nil
}

func (f Format) isWholeNumber(node *yaml.Node) bool {
	return node.ShortTag() == "!!int" && wholeNumber.MatchString(node.Value) &&
		(f.Signed || !strings.ContainsAny(node.Value, "+-")) && (f.Hex || !strings.HasPrefix(node.Value, "0x"))
}
