package strictjson

import (
	"iter"
	"reflect"
	"slices"
	"strings"
	"time"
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

// jsonPath drops the names of embedded Go structs, which the decoder puts in its paths.
func jsonPath(root reflect.Type, path string) string {
	var names []string
	for name := range strings.SplitSeq(path, ".") {
		if child, known := fieldNamed(root, name); known {
			root, names = child, append(names, name)
		}
	}
	return strings.Join(names, ".")
}

// timeFields lists the fields that hold a time, as the decoder does not say which one it failed on.
func timeFields(t reflect.Type) (names []string) {
	for name, field := range fields(t) {
		if field.Type == reflect.TypeFor[time.Time]() || field.Type == reflect.TypeFor[*time.Time]() {
			names = append(names, name)
		} else {
			names = append(names, timeFields(field.Type)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
