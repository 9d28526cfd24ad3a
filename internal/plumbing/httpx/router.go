package httpx

import (
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"qpacer/wire"
)

// NewRouter returns a router that answers HEAD wherever it answers GET, and a wrong path or method with a problem.
func NewRouter() *chi.Mux {
	router := chi.NewRouter()
	router.Use(middleware.GetHead)
	unrouted := Handler(func(w http.ResponseWriter, r *http.Request) error {
		path := r.URL.EscapedPath()
		if allowed := methodsOf(router, path); allowed != "" {
			w.Header().Set("Allow", allowed)
			return wire.MethodNotAllowed.Errorf("%.200q does not take %.20s: use %s", path, r.Method, allowed)
		}
		// It is not passed over, since it is often a name that a script left empty.
		if methodsOf(router, strings.TrimSuffix(path, "/")) != "" {
			return wire.NotFound.Errorf("there is no route %.200q: remove the slash at its end", path)
		}
		return wire.NotFound.Errorf("there is no route %.200q: /swagger/index.html lists them", path)
	})
	router.NotFound(unrouted.ServeHTTP)
	router.MethodNotAllowed(unrouted.ServeHTTP)
	return router
}

func methodsOf(router chi.Routes, path string) string {
	methods := []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	return strings.Join(slices.DeleteFunc(methods, func(method string) bool {
		if method == http.MethodHead {
			method = http.MethodGet
		}
		return !router.Match(chi.NewRouteContext(), method, path)
	}), ", ")
}
