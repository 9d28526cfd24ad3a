package httpx

import (
	"net/http"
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
		// A slash at the end is refused and not ignored, since it often stands before a name that a script left empty.
		if methodsOf(router, strings.TrimSuffix(path, "/")) != "" {
			return wire.NotFound.Errorf("there is no route %.200q: remove the slash at its end", path)
		}
		return wire.NotFound.Errorf("there is no route %.200q: /swagger/index.html lists them", path)
	})
	router.NotFound(unrouted.ServeHTTP)
	router.MethodNotAllowed(unrouted.ServeHTTP)
	return router
}

// methodsOf lists the methods that a path takes, as the header Allow has them. It is "" if no route has the path.
func methodsOf(router chi.Routes, path string) string {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if !router.Match(chi.NewRouteContext(), method, path) {
			continue
		}
		allowed = append(allowed, method)
		if method == http.MethodGet {
			allowed = append(allowed, http.MethodHead)
		}
	}
	return strings.Join(allowed, ", ")
}
