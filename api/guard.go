package api

import (
	"context"
	"errors"
	"net"
	"net/http"

	"qpacer/control/auth"
	"qpacer/internal/plumbing/httpx"
	"qpacer/store"
	"qpacer/wire"
)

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
	switch {
	case role.Includes(a.role):
		return true
	case role == wire.Tenant:
		return a.tenants
	case role == wire.Viewer && a.dryRuns:
		return httpx.ParseQuery(r).Bool("dry_run")
	}
	return false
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

		caller, known := auth.Identify(snapshot, s.adminHash, secret)
		if !known {
			return s.refuseToken(w, r)
		}
		if !needs.admits(caller.Role, r) {
			return wire.Forbidden.Errorf("token %q has the role %s, and this needs %s: ask an admin for such a token", caller.Name, caller.Role, needs.role)
		}

		ctx, cancel := s.mirror.WhileAvailable(r.Context())
		defer cancel()
		c := &call{w: w, r: r, ctx: ctx, snapshot: snapshot.SeenBy(caller.Tenant), caller: caller, Query: httpx.ParseQuery(r)}
		c.refuseUncheckedConditions()
		err = handle(c)

		lostDatabase := errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), store.ErrUnavailable)
		if lostDatabase {
			return store.ErrUnavailable
		}
		return err
	}
}

// refuseToken counts a wrong token against its address. Right tokens from there still pass, as otherwise one
// revoked agent behind a proxy would lock everybody out.
func (s *server) refuseToken(w http.ResponseWriter, r *http.Request) error {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	overLimit := s.wrongTokens.OnLimit(w, r, address)
	if overLimit {
		return wire.RateLimited.Errorf("too many wrong tokens from this address: check yours, and try again in a minute")
	}
	return wire.Unauthenticated.Errorf("the token is unknown or has been revoked: ask an admin for a new one")
}
