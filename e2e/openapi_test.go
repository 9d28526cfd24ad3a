package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"mime"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"

	"qpacer/api"
	"qpacer/control"
	"qpacer/openapi"
)

// specification is a generated one, made strict: an object has no fields but those that it lists.
type specification struct {
	*openapi3.T
	// operations are by "METHOD PATTERN", and router finds a path's pattern.
	operations map[string]*openapi3.Operation
	router     *chi.Mux
}

var (
	controlSpec   = sync.OnceValue(func() *specification { return loadSpecification(openapi.Control) })
	simulatorSpec = sync.OnceValue(func() *specification { return loadSpecification(openapi.Simulator) })
)

func loadSpecification(text []byte) *specification {
	var swagger openapi2.T
	if err := json.Unmarshal(text, &swagger); err != nil {
		panic(err)
	}
	doc, err := openapi2conv.ToV3(&swagger)
	if err != nil {
		panic(err)
	}
	for _, schema := range doc.Components.Schemas {
		if len(schema.Value.Properties) > 0 {
			schema.Value.AdditionalProperties.Has = new(false)
		}
	}
	spec := &specification{T: doc, operations: map[string]*openapi3.Operation{}, router: chi.NewRouter()}
	for pattern, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			spec.operations[method+" "+pattern] = operation
			spec.router.Method(method, pattern, http.NotFoundHandler())
		}
	}
	return spec
}

func (spec *specification) routes() []string { return slices.Sorted(maps.Keys(spec.operations)) }

var problemCodes = map[int]string{
	400: "invalid_request", 401: "unauthenticated", 403: "forbidden", 404: "not_found", 405: "method_not_allowed", 409: "conflict",
	412: "precondition_failed", 413: "too_large", 422: "unenforceable", 429: "rate_limited", 503: "unavailable",
}

// check accepts a response that its route lists, or a 404 or 405 where there is no such route.
func (spec *specification) check(response *http.Response, body []byte) error {
	request := response.Request
	status := response.StatusCode
	contentType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	method := strings.Replace(request.Method, http.MethodHead, http.MethodGet, 1)
	schema := spec.Components.Schemas["wire.Problem"]
	if operation := spec.operations[method+" "+spec.router.Find(chi.NewRouteContext(), method, request.URL.EscapedPath())]; operation != nil {
		listed := operation.Responses.Status(status)
		switch {
		case listed == nil:
			return fmt.Errorf("status %d is not listed", status)
		case len(listed.Value.Content) == 0 && len(body) == 0:
			return nil
		case listed.Value.Content[contentType] == nil:
			return fmt.Errorf("the content type %q is not listed", contentType)
		}
		schema = listed.Value.Content[contentType].Schema
	} else if status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
		return errors.New("the route is not listed")
	}
	if (status >= http.StatusBadRequest) != (contentType == "application/problem+json") {
		return fmt.Errorf("status %d comes as %s", status, contentType)
	}
	if !strings.HasSuffix(contentType, "json") || request.Method == http.MethodHead {
		return nil
	}
	var value map[string]any
	if err := json.Unmarshal(body, &value); err != nil {
		return err
	}
	if status >= http.StatusBadRequest && (value["code"] != problemCodes[status] || value["status"] != float64(status) || value["detail"] == "") {
		return errors.New("the problem's code, status or detail is wrong")
	}
	return schema.Value.VisitJSON(value, openapi3.VisitAsResponse())
}

// example is the request that Swagger UI sends for a route if nothing is edited.
func (spec *specification) example(route string) (line, body string) {
	operation := spec.operations[route]
	query := url.Values{}
	for _, parameter := range operation.Parameters {
		p := parameter.Value
		value := p.Schema.Value.Default
		if value == nil {
			value = p.Extensions["x-example"]
		}
		if p.In == openapi3.ParameterInPath {
			route = strings.Replace(route, "{"+p.Name+"}", fmt.Sprint(value), 1)
		} else if value != nil {
			query.Set(p.Name, fmt.Sprint(value))
		}
	}
	if operation.RequestBody != nil {
		for contentType, content := range operation.RequestBody.Value.Content {
			text, _ := json.Marshal(content.Schema.Value.Example)
			body = string(text)
			if contentType == "text/plain" {
				body = fmt.Sprint(content.Schema.Value.Example)
			}
		}
	}
	return route + "?" + query.Encode(), body
}

// routerRoutes lists what the control plane's router serves, but for Swagger UI's files.
func routerRoutes(t *testing.T) (routes []string) {
	router := api.New(control.New(nil, control.Timing{}, nil), nil, adminToken, slog.New(slog.DiscardHandler))
	err := chi.Walk(router, func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if pattern != "/swagger/*" {
			routes = append(routes, method+" "+pattern)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return slices.Sorted(slices.Values(routes))
}

func TestTheRouterAndTheSpecificationListTheSameRoutes(t *testing.T) {
	t.Parallel()
	served := routerRoutes(t)
	listed := controlSpec().routes()
	if !slices.Equal(served, listed) {
		t.Errorf("run make generate:\nserved %q\nlisted %q", served, listed)
	}
}

func TestEachRouteHasADescriptionAndItsErrors(t *testing.T) {
	t.Parallel()
	for _, spec := range []*specification{controlSpec(), simulatorSpec()} {
		if err := spec.Validate(t.Context(), openapi3.DisableExamplesValidation()); err != nil {
			t.Error(err)
		}
		for route, operation := range spec.operations {
			if operation.Summary == "" || operation.Description == "" || len(operation.Tags) != 1 {
				t.Errorf("%s lacks its summary, description or tag", route)
			}
			if operation.Security == nil != strings.HasSuffix(route, "z") {
				t.Errorf("%s: all but /healthz and /readyz take a token", route)
			}
			for status, due := range map[int]bool{400: operation.Security != nil, 401: operation.Security != nil, 413: operation.RequestBody != nil} {
				if due && operation.Responses.Status(status) == nil {
					t.Errorf("%s does not list %d", route, status)
				}
			}
			for _, parameter := range operation.Parameters {
				if parameter.Value.Description == "" {
					t.Errorf("%s does not describe %s", route, parameter.Value.Name)
				}
			}
		}
	}
}

func TestTheSpecificationsCheckCanFail(t *testing.T) {
	t.Parallel()
	for answer, valid := range map[string]bool{
		`200 {"hosts": 1, "hosts_connected": 1, "devices": 1, "qps": 1}`:             true,
		`200 {"hosts": 1, "hosts_connected": 1, "devices": 1, "qps": 1, "extra": 1}`: false,
		`200 {"hosts": 1, "hosts_connected": 1, "devices": 1, "qps": null}`:          false,
		`201 {"hosts": 1, "hosts_connected": 1, "devices": 1, "qps": 1}`:             false,
	} {
		status, _ := strconv.Atoi(answer[:3])
		response := &http.Response{
			StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Request: httptest.NewRequest(http.MethodGet, "/v1/fleet", nil),
		}
		if err := controlSpec().check(response, []byte(answer[4:])); (err == nil) != valid {
			t.Errorf("%s: got %v", answer, err)
		}
	}
}
