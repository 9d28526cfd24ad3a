// Package httpx holds the conventions that qpacer's two HTTP APIs share: problems, strict JSON,
// query parameters, paging and Swagger UI.
package httpx

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"qpacer/wire"
)

// Handler is a route that returns its failure. A *wire.Problem goes to the client as it is; any other
// error is logged, and the client learns only that there was one.
type Handler func(http.ResponseWriter, *http.Request) error

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		Fail(w, r, err)
	}
}

// ErrInternal is all that a client learns of an error that is not its own.
var ErrInternal = wire.Internal.Errorf("the request failed unexpectedly: the server's log has the cause")

// Fail answers with an error, as Handler describes.
func Fail(w http.ResponseWriter, r *http.Request, err error) {
	problem, ok := errors.AsType[*wire.Problem](err)
	if !ok {
		problem = ErrInternal
		clientLeft := r.Context().Err() != nil
		if !clientLeft {
			slog.ErrorContext(r.Context(), "request failed", "method", r.Method, "path", r.URL.Path, "error", err)
		}
	}

	switch problem.Code {
	case wire.Unauthenticated:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case wire.RateLimited, wire.Unavailable:
		if w.Header().Get("Retry-After") == "" {
			w.Header().Set("Retry-After", "1")
		}
	default:
	}
	write(w, problem.Status, "application/problem+json", problem)
}

// JSON answers with a body. It returns nil, to end a Handler with.
func JSON[T any](w http.ResponseWriter, status int, body T) error {
	write(w, status, "application/json", body)
	return nil
}

func write[T any](w http.ResponseWriter, status int, contentType string, body T) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // only the client's going away can fail it
}

// BearerToken returns the request's token.
func BearerToken(r *http.Request) (string, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if token == "" || !strings.EqualFold(scheme, "Bearer") {
		return "", wire.Unauthenticated.Errorf(`send a token in the header "Authorization: Bearer TOKEN"`)
	}
	return token, nil
}
