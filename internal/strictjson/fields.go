package strictjson

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	kjson "sigs.k8s.io/json"
)

// fields yields the JSON fields of the struct that t is, points to or lists.
func fields(t reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct {
			return
		}
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name != "" && name != "-" && !yield(name, field) {
				return
			}
		}
	}
}

func fieldNamed(t reflect.Type, name string) (reflect.Type, bool) {
	for known, field := range fields(t) {
		if known == name {
			return field.Type, true
		}
	}
	return nil, false
}

// culprit finds an innermost value that cannot be read, and its path. The decoder's own errors have
// no index or key, and for a time no path at all.
func culprit(whole part) (string, part) {
	for whole.Kind() == reflect.Pointer {
		whole.Type = whole.Elem()
	}
	for step, part := range parts(whole.data, whole.Type) {
		if kjson.UnmarshalCaseSensitivePreserveInts(part.data, reflect.New(part.Type).Interface()) != nil {
			rest, inner := culprit(part)
			return step + rest, inner
		}
	}
	return "", whole
}

// part is a JSON value, and the type that it should be read as.
type part struct {
	reflect.Type
	data json.RawMessage
}

// parts yields the items or members of a value, each with its step in a path. One of the wrong shape has none.
func parts(data []byte, t reflect.Type) iter.Seq2[string, part] {
	return func(yield func(string, part) bool) {
		var items []json.RawMessage
		var members map[string]json.RawMessage
		if t.Kind() == reflect.Slice {
			_ = json.Unmarshal(data, &items)
		} else {
			_ = json.Unmarshal(data, &members)
		}
		for i, item := range items {
			if !yield(fmt.Sprintf("[%d]", i), part{t.Elem(), item}) {
				return
			}
		}
		for _, name := range slices.Sorted(maps.Keys(members)) {
			step := "." + name
			member, known := fieldNamed(t, name)
			if t.Kind() == reflect.Map {
				step, member, known = fmt.Sprintf("[%.80q]", name), t.Elem(), true
			}
			if known && !yield(step, part{member, members[name]}) {
				return
			}
		}
	}
}
