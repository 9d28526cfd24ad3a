package api

import (
	"errors"
	"net/http"

	"qpacer/internal/plumbing/httpx"
	"qpacer/store"
	"qpacer/wire"
)

var (
	errDatabaseAway = wire.Unavailable.Errorf("the database is unavailable: try again shortly, and if it lasts the server's log has the cause. " +
		"Hosts keep their limits meanwhile. A write may or may not have been stored, so repeat it")
	errDiskFull = wire.Unavailable.Errorf("the database's disk is full: free some space, and try again. Hosts keep their limits meanwhile")
)

// answering turns every error that is no problem yet into one, and logs the cause that the client is not shown.
func (s *server) answering(handle httpx.Handler) httpx.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		err := handle(w, r)
		if _, isProblem := errors.AsType[*wire.Problem](err); err == nil || isProblem {
			return err
		}
		// The bare error is the mirror's, which logs once for all requests why the database is away.
		if err != store.ErrUnavailable && r.Context().Err() == nil { //nolint:errorlint // A wrapped one has a cause of its own.
			s.log.ErrorContext(r.Context(), "request failed", "method", r.Method, "path", r.URL.Path, "error", err)
		}
		switch {
		case errors.Is(err, store.ErrDiskFull):
			return errDiskFull
		case errors.Is(err, store.ErrUnavailable):
			return errDatabaseAway
		}
		return httpx.ErrInternal
	}
}
