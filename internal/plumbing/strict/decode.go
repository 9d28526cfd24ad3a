// Package strict fills Go values from input, and refuses a key that their types do not have.
//
// It walks the Go type and knows no syntax. Package httpx gives it JSON bodies, and package strictyaml
// gives it files. Each of them reads its own scalars, keeps its own limits and words its own errors.
package strict

import "reflect"

// Input is one value in a body or a file. It knows where it stands, and its errors name that place.
//
// The decoder calls Open and then at most one of Scalar, EachItem and EachMember, or else it calls
// Skip. It finishes with one value before it asks for the next, so an Input may read from a stream.
type Input interface {
	// Open starts to read a value that must have the shape, or be null.
	Open(shape Shape) (isNull bool, err error)
	// Skip passes over the value.
	Skip() error

	// Scalar reads the value into a zero scalar, which is never a pointer. The value may be null.
	Scalar(into reflect.Value) error
	// EachItem visits a list's items, and stops at the first error.
	EachItem(visit func(item Input) error) error
	// EachMember visits the keys of a map or a struct, and stops at the first error. It refuses a repeated key.
	EachMember(visit func(key string, member Input) error) error

	// UnknownKey returns the error for a member whose key is not among those that its struct has.
	UnknownKey(known []string) error
	// Require may refuse a struct whose members, all visited by now, did not include the key.
	Require(key string) error
}

// Decoder holds the choices in which bodies and files differ.
type Decoder struct {
	// ReadOnlyScalars reads and checks the read-only fields that are plain scalars. Any other read-only field is skipped.
	ReadOnlyScalars bool
	// EmptyMaps gives an empty map for {}, in place of nil, so that the caller can tell it from a key left out.
	EmptyMaps bool
}

// Decode reads the input over a value. A struct keeps the fields that the input leaves out, a list or
// a map is replaced whole, and null resets a value. It writes through none of the value's pointers.
func (d Decoder) Decode(from Input, into reflect.Value) error {
	shape := shapeOf(into.Type())
	isNull, err := from.Open(shape)
	if err != nil {
		return err
	}

	// A plain scalar reads its own null, as json.RawMessage and a label in a file keep it as text.
	if isNull && !isPlainScalar(into.Type()) {
		into.SetZero()
		return nil
	}

	wasNil := false
	if into.Kind() == reflect.Pointer {
		wasNil = into.IsNil()
		into = detach(into)
	}

	switch shape {
	case List:
		return d.decodeList(from, into)
	case Map:
		return d.decodeMap(from, into)
	case Struct:
		return d.decodeStruct(from, into, wasNil)
	default:
		into.SetZero()
		return from.Scalar(into)
	}
}

// detach points a pointer at a copy of its value, or at a zero value if it is nil, and returns that value.
func detach(pointer reflect.Value) reflect.Value {
	own := reflect.New(pointer.Type().Elem())
	if !pointer.IsNil() {
		own.Elem().Set(pointer.Elem())
	}
	pointer.Set(own)
	return own.Elem()
}

func (d Decoder) decodeList(from Input, into reflect.Value) error {
	into.Set(reflect.MakeSlice(into.Type(), 0, 0))
	return from.EachItem(func(item Input) error {
		index := into.Len()
		into.Grow(1)
		into.SetLen(index + 1)
		return d.Decode(item, into.Index(index))
	})
}

func (d Decoder) decodeMap(from Input, into reflect.Value) error {
	t := into.Type()
	into.Set(reflect.MakeMap(t))
	err := from.EachMember(func(key string, member Input) error {
		value := reflect.New(t.Elem()).Elem()
		if err := d.Decode(member, value); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(key).Convert(t.Key()), value)
		return nil
	})

	if into.Len() == 0 && !d.EmptyMaps {
		into.SetZero()
	}
	return err
}

// decodeStruct fills a struct. wasNil says that it is optional, and had no value until now. Its
// required keys are then asked for, since their zero values would pass for an answer.
func (d Decoder) decodeStruct(from Input, into reflect.Value, wasNil bool) error {
	fields := fieldsOf(into.Type())
	err := from.EachMember(func(key string, member Input) error {
		field, known := fields.byKey[key]
		if !known {
			return member.UnknownKey(fields.writable)
		}

		value := into.FieldByIndex(field.index)
		if field.readOnly && !d.readsReadOnly(value.Type()) {
			return member.Skip()
		}
		return d.Decode(member, value)
	})
	if err != nil || !wasNil {
		return err
	}

	for _, key := range fields.required {
		if err := from.Require(key); err != nil {
			return err
		}
	}
	return nil
}

func (d Decoder) readsReadOnly(t reflect.Type) bool { return d.ReadOnlyScalars && isPlainScalar(t) }
