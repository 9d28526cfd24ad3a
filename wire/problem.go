package wire

import (
	"errors"
	"fmt"
	"net/http"

	"qpacer/internal/plumbing/field"
	"qpacer/policy"
)

// Code is the kind of a Problem, for programs to branch on.
type Code string

// The codes.
const (
	InvalidRequest     Code = "invalid_request"
	Unauthenticated    Code = "unauthenticated"
	Forbidden          Code = "forbidden"
	NotFound           Code = "not_found"
	MethodNotAllowed   Code = "method_not_allowed"
	Conflict           Code = "conflict"
	PreconditionFailed Code = "precondition_failed"
	TooLarge           Code = "too_large"
	Unenforceable      Code = "unenforceable"
	RateLimited        Code = "rate_limited"
	Internal           Code = "internal"
	Unavailable        Code = "unavailable"
)

var statusOf = map[Code]int{
	InvalidRequest:     http.StatusBadRequest,
	Unauthenticated:    http.StatusUnauthorized,
	Forbidden:          http.StatusForbidden,
	NotFound:           http.StatusNotFound,
	MethodNotAllowed:   http.StatusMethodNotAllowed,
	Conflict:           http.StatusConflict,
	PreconditionFailed: http.StatusPreconditionFailed,
	TooLarge:           http.StatusRequestEntityTooLarge,
	Unenforceable:      http.StatusUnprocessableEntity,
	RateLimited:        http.StatusTooManyRequests,
	Internal:           http.StatusInternalServerError,
	Unavailable:        http.StatusServiceUnavailable,
}

// Problem is the API's error, in the form of RFC 9457.
type Problem struct {
	Type   string `json:"type" validate:"required" example:"about:blank"`
	Title  string `json:"title" validate:"required" example:"Bad Request"`
	Status int    `json:"status" validate:"required" example:"400"`
	Code   Code   `json:"code" validate:"required"`
	// Detail says, for a person, what is wrong and how to put it right.
	Detail string `json:"detail" validate:"required"`
	// Field is the field, parameter or header at fault, where there is one, such as "policies[2].qp_selector".
	Field string `json:"field,omitempty" example:"rate"`
	// OtherField is a second field beside Field, where the fault lies in the two together.
	OtherField string `json:"other_field,omitempty"`
	// Remedy is the advice in Detail, where a form or a command line would give it in other words.
	Remedy *policy.Remedy `json:"remedy,omitempty"`
	// Plan comes with a write that is refused as unenforceable, or because it needs the parameter replace.
	Plan *Plan `json:"plan,omitempty"`
}

// Errorf makes a problem whose detail users may see. A *policy.Remedy that the format takes with %w becomes the problem's.
func (c Code) Errorf(format string, args ...any) *Problem {
	err := fmt.Errorf(format, args...)
	remedy, _ := errors.AsType[*policy.Remedy](err)
	status := statusOf[c]
	return &Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Code: c, Detail: err.Error(), Remedy: remedy}
}

// Fieldf makes a problem that blames one field.
func (c Code) Fieldf(path, format string, args ...any) *Problem {
	return c.Wrap(field.Errorf(path, format, args...))
}

// Wrap makes a problem of an error whose message users may see, and keeps the error's fields and remedy.
func (c Code) Wrap(err error) *Problem {
	problem := c.Errorf("%w", err)
	if fault, blamesField := errors.AsType[*field.Error](err); blamesField {
		problem.Field = fault.Path
		problem.OtherField = fault.Also
	}
	return problem
}

// At sets the field at fault, and returns the problem.
func (p *Problem) At(path string) *Problem {
	p.Field = path
	return p
}

func (p *Problem) Error() string { return p.Detail }
