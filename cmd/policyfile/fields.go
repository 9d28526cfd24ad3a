package policyfile

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"qpacer/wire"
)

// fields are those of a policy by key, and writable the keys that a server reads.
var fields, writable = policyFields()

func policyFields() (fields map[string]reflect.StructField, writable []string) {
	fields = map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[wire.Policy]()) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
			if fields[key] = field; field.Tag.Get("readonly") == "" {
				writable = append(writable, key)
			}
		}
	}
	return fields, writable
}

// wholeNumber leaves out what YAML would misread in silence: it cuts 1.5 down to 1, and takes 010 for 8.
var wholeNumber = regexp.MustCompile(`^[-+]?(0|[1-9][0-9_]*)$`)

// set reads one key of a policy. Its error does not name the line or the key.
func (r *reader) set(p *wire.Policy, key string, value *yaml.Node) error {
	switch {
	case !slices.Contains(writable, key):
		return nil // only the server sets it, and what it returned can be sent back
	case value.Style&yaml.TaggedStyle != 0 && value.Tag != "!!str" || r.bangs[position{value.Line, value.Column}]:
		return errors.New("YAML takes a leading ! for a tag: put the value in quotes")
	case isNull(value) && strings.HasSuffix(key, "_selector"):
		// More often a template's unset variable than a wish to select everything.
		return errors.New(`it has no value: give a selector, or "" to select all`)
	case isNull(value):
		return nil
	}
	into := reflect.ValueOf(p).Elem().FieldByIndex(fields[key].Index)
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	if want, ok := setScalar(into, value); !ok || value.Kind != yaml.ScalarNode {
		return mistake(value, want)
	}
	return nil
}

func setScalar(into reflect.Value, value *yaml.Node) (want string, ok bool) {
	target := into.Addr().Interface()
	if moment, isTime := target.(*time.Time); isTime {
		return "a time with its zone, such as 2030-01-31T18:00:00Z", moment.UnmarshalText([]byte(value.Value)) == nil
	}
	switch into.Kind() {
	case reflect.String:
		into.SetString(value.Value) // as typed, so that 1.10 is not 1.1
		return "text", true
	case reflect.Bool:
		return "true or false, with no quotes", value.Decode(target) == nil
	}
	bits := into.Type().Bits()
	want = fmt.Sprintf("from 0 to %d", ^uint64(0)>>(64-bits))
	if into.CanInt() {
		want = fmt.Sprintf("from %d to %d", int64(-1)<<(bits-1), ^uint64(0)>>(65-bits))
	}
	return "a whole number " + want + ", with no quotes, unit or leading zero",
		value.ShortTag() == "!!int" && wholeNumber.MatchString(value.Value) && value.Decode(target) == nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func mistake(node *yaml.Node, want string) error {
	found := map[yaml.Kind]string{yaml.MappingNode: "a mapping", yaml.SequenceNode: "a list"}[node.Kind]
	return fmt.Errorf("give %s, not %s", want, cmp.Or(found, fmt.Sprintf("%.40q", node.Value)))
}
