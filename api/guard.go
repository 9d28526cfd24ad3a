package api

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/go-chi/httprate"

	"qpacer/control/auth"
	"qpacer/internal/plumbing/httpx"
	"qpacer/store"
	"qpacer/wire"
)

// maxFailedSignIns is how many wrong tokens one address may send in a minute before it gets 429.
const maxFailedSignIns = 30

func newFailureLimiter() *httprate.RateLimiter {
	return httprate.NewRateLimiter(maxFailedSignIns, time.Minute, httprate.WithResponseHeaders(httprate.ResponseHeaders{RetryAfter: "Retry-After"}))
}

// access says who may call a route. It is closed to tenants unless it says otherwise.
type access struct {
	// role is the least that a caller needs.
	role wire.Role
	// tenants may call it too. Its handler then shows and changes only what is the caller's own.
	tenants bool
	// dryRuns lets a viewer call it with dry_run.
	dryRuns bool
}

func (a access) admits(role wire.Role, r *http.Request) bool {
	return role.Includes(a.role) || role == wire.Tenant && a.tenants || role == wire.Viewer && a.dryRuns && httpx.ParseQuery(r).Bool("dry_run")
}

// guard admits the callers that have access, and gives the handler the database as it is now.
func (s *server) guard(needs access, handle func(*call) error) httpx.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		secret, err := httpx.BearerToken(r)
		if err != nil {
			return err
		}
		snapshot, err := s.mirror.Fresh(r.Context())
		if err != nil {
			return err
		}
		caller, known := auth.Identify(snapshot, s.admin, secret)
		if !known {
			return s.refuseToken(w, r)
		}
		if !needs.admits(caller.Role, r) {
			return wire.Forbidden.Errorf("token %q has the role %s, and this needs %s: ask an admin for such a token", caller.Name, caller.Role, needs.role)
		}
		ctx, cancel := s.mirror.WhileAvailable(r.Context())
		defer cancel()
		c := &call{w: w, r: r, ctx: ctx, snapshot: snapshot.SeenBy(caller.Tenant), caller: caller, Query: httpx.ParseQuery(r)}
		c.refuseConditions()
		err = handle(c)
		if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), store.ErrUnavailable) {
			return store.ErrUnavailable
		}
		return err
	}
}

// refuseToken counts a wrong token against its address. Right ones still pass from there, or one
// revoked agent behind a proxy would lock everybody out.
func (s *server) refuseToken(w http.ResponseWriter, r *http.Request) error {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	if s.failures.OnLimit(w, r, address) {
		return wire.RateLimited.Errorf("too many wrong tokens from this address: check yours, and try again in a minute")
	}
	return wire.Unauthenticated.Errorf("the token is unknown or has been revoked: ask an admin for a new one")
}

// observe logs and counts each request. It leaves out the query and the headers, which may hold secrets.
func (s *server) observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		answer := middleware.NewWrapResponseWriter(w, r.ProtoMajor)
		next.ServeHTTP(answer, r)
		route := chi.RouteContext(r.Context()).RoutePattern()
		status := answer.Status()
		took := time.Since(started)
		if route == "" || status == http.StatusMethodNotAllowed || status == http.StatusSwitchingProtocols {
			return
		}
		s.metrics.countRequest(r.Method, route, status, took)
		level := slog.LevelDebug
		if r.Method != http.MethodGet && r.Method != http.MethodHead && status != http.StatusTooManyRequests {
			level = slog.LevelInfo
		}
		s.log.Log(r.Context(), level, "request", "method", r.Method, "route", route, "path", r.URL.Path, "status", status, "took", took)
	})
}
