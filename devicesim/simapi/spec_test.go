package simapi_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"qpacer/devicesim/simapi"
	"qpacer/openapi"
)

type operation struct {
	Description string                     `json:"description"`
	Responses   map[string]json.RawMessage `json:"responses"`
	Parameters  []struct {
		Name    string `json:"name"`
		In      string `json:"in"`
		Default any    `json:"default"`
		Example any    `json:"x-example"`
		Schema  struct {
			Example json.RawMessage `json:"example"`
		} `json:"schema"`
	} `json:"parameters"`
}

// operations reads the specification, by "METHOD PATH".
func operations(t *testing.T) map[string]operation {
	var spec struct {
		Paths map[string]map[string]operation `json:"paths"`
	}
	if err := json.Unmarshal(openapi.Simulator, &spec); err != nil {
		t.Fatal(err)
	}
	all := map[string]operation{}
	for path, methods := range spec.Paths {
		for method, op := range methods {
			all[strings.ToUpper(method)+" "+path] = op
		}
	}
	return all
}

// example is the request that Swagger UI sends if nothing is edited.
func (op operation) example(route string) (filled, body string) {
	filled = route + "?"
	for _, p := range op.Parameters {
		value := p.Default
		if value == nil {
			value = p.Example
		}
		switch {
		case p.In == "body":
			body = string(p.Schema.Example)
		case p.In == "path":
			filled = strings.Replace(filled, "{"+p.Name+"}", fmt.Sprint(value), 1)
		case value != nil:
			filled += fmt.Sprintf("%s=%v&", p.Name, value)
		}
	}
	return filled, body
}

func TestEveryExampleWorksInAnyOrder(t *testing.T) {
	all := operations(t)
	routes := slices.Sorted(maps.Keys(all))
	for range 2 {
		b := newBench(t, simapi.DemoFleet())
		for _, route := range routes {
			status, answer := b.send(all[route].example(route))
			refused := strings.Contains(answer, `"errno":"E`)
			if status >= http.StatusMultipleChoices || refused || all[route].Responses[strconv.Itoa(status)] == nil || all[route].Description == "" {
				t.Errorf("%s: %d %s", route, status, answer)
			}
		}
		slices.Reverse(routes)
	}
}

func TestEveryRouteIsSpecifiedAndGuarded(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	all := operations(t)
	guarded := 0
	err := chi.Walk(b.sim.Handler().(chi.Routes), func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		op, specified := all[method+" "+path]
		if path == "/" || strings.HasPrefix(path, "/swagger") || path == "/healthz" || path == "/readyz" {
			return nil
		}
		if !specified {
			return fmt.Errorf("%s %s is not in the specification", method, path)
		}
		guarded++
		route, body := op.example(method + " " + path)
		for _, authorization := range []string{"", "Bearer ", "Bearer " + token + "x", "Basic " + token} {
			if status, _ := b.sendAs(authorization, route, body); status != http.StatusUnauthorized {
				t.Errorf("%s with %q: %d", route, authorization, status)
			}
		}
		return nil
	})
	if err != nil || guarded != len(all)-2 {
		t.Errorf("%d of %d routes are guarded: %v", guarded, len(all), err)
	}
	for _, open := range []string{"/healthz", "/readyz", "/", "/swagger/doc.json"} {
		if status, _ := b.sendAs("", "GET "+open, ""); status != http.StatusOK {
			t.Errorf("%s with no token: %d", open, status)
		}
	}
}
