// Package schema describes Go types to the readers of JSON bodies and YAML files: which keys a struct
// has, and how to ask a person for a value.
package schema

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"sync"
)

// Fields are a struct's, those of its embedded structs included.
type Fields struct {
	// ByKey goes by a field's yaml tag, or else its json tag.
	ByKey map[string]reflect.StructField
	// Writable are the keys in order, without those that only the server sets.
	Writable []string
}

// known holds the *Fields of each reflect.Type, as they are slow to list.
var known sync.Map

// FieldsOf lists a struct's fields.
func FieldsOf(t reflect.Type) *Fields {
	cached, _ := known.Load(t)
	if fields, ok := cached.(*Fields); ok {
		return fields
	}
	fields := &Fields{ByKey: map[string]reflect.StructField{}}
	for _, field := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(cmp.Or(field.Tag.Get("yaml"), field.Tag.Get("json")), ",")
		if key == "" || key == "-" {
			continue
		}
		fields.ByKey[key] = field
		if !ReadOnly(field) {
			fields.Writable = append(fields.Writable, key)
		}
	}
	known.Store(t, fields)
	return fields
}

// ReadOnly reports whether only the server sets a field. Readers let it pass, so that an answer can be sent back.
func ReadOnly(field reflect.StructField) bool { return field.Tag.Get("readonly") != "" }

// Range says which values an integer holds. Unless signed, they start at zero.
func Range(number reflect.Value, signed bool) string {
	least := int64(0)
	most := ^uint64(0) >> (64 - number.Type().Bits())
	if number.CanInt() {
		most >>= 1
		if signed {
			least = int64(-1) << (number.Type().Bits() - 1)
		}
	}
	return fmt.Sprintf("a whole number from %d to %d", least, most)
}
