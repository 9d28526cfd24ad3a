// Package field ties an error to the field of the input that caused it, so that a form can mark the
// input, and a file's reader can name the line, without reading the message.
package field

import (
	"errors"
	"fmt"
)

// Error is a fault in one field. It reads "PATH: what is wrong, and the fix".
type Error struct {
	// Path is as in JSON, such as "rate" or "policies[2].qp_selector".
	Path string
	// Also names a second field, where the fault lies in the two together.
	Also string
	Err  error
}

func (e *Error) Error() string {
	if e.Also != "" {
		return e.Path + ", " + e.Also + ": " + e.Err.Error()
	}
	return e.Path + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Errorf returns a fault in the field at a path.
func Errorf(path, format string, args ...any) error {
	return &Error{Path: path, Err: fmt.Errorf(format, args...)}
}

// Pairf returns a fault in two fields together.
func Pairf(path, also, format string, args ...any) error {
	return &Error{Path: path, Also: also, Err: fmt.Errorf(format, args...)}
}

// In places an error under a field: it lengthens the path of an *Error, and gives any other error that path.
func In(path string, err error) error {
	if inner, ok := err.(*Error); ok { //nolint:errorlint // A wrapper's own words would be lost.
		return &Error{Path: path + "." + inner.Path, Also: inner.Also, Err: inner.Err}
	}
	return &Error{Path: path, Err: err}
}

// Item is the path of one of a list's items.
func Item(list string, index int) string { return fmt.Sprintf("%s[%d]", list, index) }

// Of returns the path of the field that an error blames, or "".
func Of(err error) string {
	if fault, ok := errors.AsType[*Error](err); ok {
		return fault.Path
	}
	return ""
}
