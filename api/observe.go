package api

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
)

// observe logs and counts each request. It leaves out the query and the headers, which may hold secrets.
func (s *server) observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		answer := middleware.NewWrapResponseWriter(w, r.ProtoMajor)
		next.ServeHTTP(answer, r)
		took := time.Since(started)

		// A request that matched no route could make up metric labels. Streams have metrics of their own.
		route := chi.RouteContext(r.Context()).RoutePattern()
		status := answer.Status()
		unrouted := route == "" || status == http.StatusMethodNotAllowed
		if unrouted || status == http.StatusSwitchingProtocols {
			return
		}
		s.metrics.countRequest(r.Method, route, status, took)

		// Reads, and writes that are refused for their rate, would flood the log.
		level := slog.LevelInfo
		if isRead(r) || status == http.StatusTooManyRequests {
			level = slog.LevelDebug
		}
		s.log.Log(r.Context(), level, "request", "method", r.Method, "route", route, "path", r.URL.Path, "status", status, "took", took)
	})
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }
