package main

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/go-openapi/spec"
)

// unwrap joins a comment's lines, which Swagger UI would keep apart.
func unwrap(text string) string { return strings.ReplaceAll(text, "\n", " ") }

var (
	// goNames finds a comment's subjects, as in "Port, Name and Value are", and other names with a hump.
	goNames = regexp.MustCompile(`^[A-Z]\w*((, | and )[A-Z]\w*)*|\b[A-Z][a-z]+[A-Z]\w*`)
	word    = regexp.MustCompile(`\w+`)
)

// describeFields gives fields their JSON names in the comments that describe them, and says which can
// be null, as Swagger UI does not show x-nullable.
func describeFields(schema spec.Schema) {
	// A JSON name without its underscores is the Go name in lower case.
	jsonNames := map[string]string{}
	for name := range schema.Properties {
		jsonNames[strings.ReplaceAll(name, "_", "")] = name
	}
	rename := func(goName string) string {
		if name, known := jsonNames[strings.ToLower(goName)]; known {
			return "`" + name + "`"
		}
		return goName
	}
	renameEach := func(names string) string { return word.ReplaceAllStringFunc(names, rename) }

	for name, field := range schema.Properties {
		text := goNames.ReplaceAllStringFunc(unwrap(field.Description), renameEach)
		nullable, _ := field.Extensions.GetBool("x-nullable")
		if nullable && !strings.Contains(text, "null") {
			text = strings.TrimSpace(text + " It may be null.")
		}
		field.Description = text
		schema.Properties[name] = field
	}
}

// problems gives the code and the meaning of each HTTP status that is an error.
var problems = map[int]struct{ code, meaning string }{
	400: {"invalid_request", "A field or parameter is unknown or not valid"},
	401: {"unauthenticated", "The token is missing, wrong or revoked"},
	403: {"forbidden", "The token's role does not allow this"},
	404: {"not_found", "What the request names does not exist"},
	409: {"conflict", "It is connected, taken, or another owner's"},
	412: {"precondition_failed", "The policy is not at the revision in If-Match"},
	413: {"too_large", "The body is too large"},
	422: {"unenforceable", "The devices cannot do what is asked"},
	429: {"rate_limited", "Too many tokens were wrong, or too many requests are waiting"},
	503: {"unavailable", "The database is away, or the server is shutting down"},
}

// describeErrors says what each error means, and gives it an example with its own status and code.
func describeErrors(op *spec.Operation) {
	for status, response := range op.Responses.StatusCodeResponses {
		problem, known := problems[status]
		if !known || response.Schema == nil {
			continue
		}
		// A handler's routes share their responses, so another route may have described this one.
		if response.Schema.Example != nil {
			continue
		}

		if response.Description == http.StatusText(status) {
			response.Description = problem.meaning
		}
		response.Schema = spec.ComposedSchema(*response.Schema).WithExample(map[string]any{
			"type": "about:blank", "title": http.StatusText(status), "status": status, "code": problem.code, "detail": "what is wrong: what to do",
		})
		op.Responses.StatusCodeResponses[status] = response
	}
}
