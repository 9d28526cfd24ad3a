package strict

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
)

// Shape is the form that the input must have to fill a Go type.
type Shape int

// The shapes. A pointer has the shape of what it points to.
const (
	// Scalar is text, a number, a bool, or a type that reads itself from JSON, such as a time.
	Scalar Shape = iota
	List
	Map
	Struct
)

func shapeOf(t reflect.Type) Shape {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}

	var shape Shape
	switch t.Kind() {
	case reflect.Slice:
		shape = List
	case reflect.Map:
		shape = Map
	case reflect.Struct:
		shape = Struct
	default:
		return Scalar
	}

	readsItself := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
	if readsItself {
		return Scalar
	}
	return shape
}

// isPlainScalar reports whether a type is a scalar, and not a pointer to one.
func isPlainScalar(t reflect.Type) bool {
	return t.Kind() != reflect.Pointer && shapeOf(t) == Scalar
}

// structFields are a struct's fields, those of its embedded structs included. A field's key is the
// name in its yaml tag, or else in its json tag.
type structFields struct {
	byKey map[string]structField
	// writable are the keys in the struct's order, without the read-only ones.
	writable []string
	// required are the writable keys with the tag validate:"required".
	required []string
}

// structField is what the decoder needs to know of one field.
type structField struct {
	// index is for reflect.Value.FieldByIndex.
	index []int
	// readOnly marks a field that only the server sets. Input may have it, so that an answer can be sent back.
	readOnly bool
}

// fieldsCache holds the *structFields of each reflect.Type, as they are slow to list.
var fieldsCache sync.Map

func fieldsOf(t reflect.Type) *structFields {
	cached, _ := fieldsCache.Load(t)
	if fields, ok := cached.(*structFields); ok {
		return fields
	}

	fields := &structFields{byKey: map[string]structField{}}
	for _, field := range reflect.VisibleFields(t) {
		tag := cmp.Or(field.Tag.Get("yaml"), field.Tag.Get("json"))
		key, _, _ := strings.Cut(tag, ",")
		if key == "" || key == "-" {
			continue
		}

		readOnly := field.Tag.Get("readonly") != ""
		fields.byKey[key] = structField{index: field.Index, readOnly: readOnly}
		if readOnly {
			continue
		}
		fields.writable = append(fields.writable, key)
		if field.Tag.Get("validate") == "required" {
			fields.required = append(fields.required, key)
		}
	}
	fieldsCache.Store(t, fields)
	return fields
}

// Range words, for an error, which values an integer can hold. Unless signed, they start at zero.
func Range(number reflect.Value, signed bool) string {
	bits := number.Type().Bits()
	least := int64(0)
	most := ^uint64(0) >> (64 - bits)
	if number.CanInt() {
		most >>= 1
		if signed {
			least = int64(-1) << (bits - 1)
		}
	}
	return fmt.Sprintf("a whole number from %d to %d", least, most)
}
