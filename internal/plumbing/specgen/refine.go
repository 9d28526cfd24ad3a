package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/go-openapi/spec"
)

const (
	exampleExtension = "x-example"
	problemType      = "application/problem+json"
)

// refine makes the changes to swag's output that the package comment lists.
func refine(doc *spec.Swagger, examples examples) error {
	doc.Host = ""
	doc.Schemes = nil
	doc.Info.Description = unwrap(doc.Info.Description)
	if contact := doc.Info.Contact; contact != nil && contact.ContactInfoProps == (spec.ContactInfoProps{}) {
		doc.Info.Contact = nil
	}
	for name, schema := range doc.Definitions {
		describeFields(schema)
		doc.Definitions[name] = withSortedEnum(schema)
	}
	for path, item := range doc.Paths.Paths {
		for _, op := range []*spec.Operation{item.Get, item.Head, item.Post, item.Put, item.Patch, item.Delete} {
			if op == nil {
				continue
			}
			op.Description = unwrap(op.Description)
			describeErrors(op)
			addProblemType(op, doc.Produces)
			moveParameterExamples(op)
			if err := moveBodyExample(op, examples); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return nil
}

// withSortedEnum makes the output repeatable: swag collects a type's constants from its files in
// random order. Their Go names go, as they would no longer line up.
func withSortedEnum(schema spec.Schema) spec.Schema {
	slices.SortFunc(schema.Enum, func(a, b any) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	for _, name := range []string{"x-enum-varnames", "x-enum-comments", "x-enum-descriptions"} {
		delete(schema.Extensions, name)
	}
	return schema
}

// addProblemType adds the problems' media type to an operation that can fail. Swagger 2.0 lists media
// types for a whole operation, and not for each response.
func addProblemType(op *spec.Operation, inherited []string) {
	if len(op.Produces) == 0 {
		op.Produces = inherited
	}
	if len(op.Produces) == 0 {
		op.Produces = []string{"application/json"}
	}
	fails := op.Responses.Default != nil
	for status := range op.Responses.StatusCodeResponses {
		fails = fails || status >= http.StatusBadRequest
	}
	if fails && !slices.Contains(op.Produces, problemType) {
		op.Produces = append(slices.Clone(op.Produces), problemType)
	}
}

// moveParameterExamples renames "example", which Swagger 2.0 does not allow on a parameter.
func moveParameterExamples(op *spec.Operation) {
	for i := range op.Parameters {
		parameter := &op.Parameters[i]
		if parameter.Example != nil {
			parameter.AddExtension(exampleExtension, parameter.Example)
			parameter.Example = nil
		}
	}
}

// moveBodyExample moves an operation's @x-example to its body's schema, where Swagger UI looks for it.
func moveBodyExample(op *spec.Operation, examples examples) error {
	value, ok := op.Extensions[exampleExtension]
	if !ok {
		return nil
	}
	op.Extensions = maps.Clone(op.Extensions) // shared by a handler's several routes
	delete(op.Extensions, exampleExtension)

	body := slices.IndexFunc(op.Parameters, func(p spec.Parameter) bool { return p.In == "body" })
	if body < 0 {
		return errors.New("@x-example needs a body parameter")
	}
	schema := *op.Parameters[body].Schema
	if schema.Ref.String() != "" { // whatever stands beside a $ref is ignored
		schema = *spec.ComposedSchema(schema)
	}
	schema.Example = examples.asWritten(value)
	op.Parameters[body].Schema = &schema
	return nil
}
