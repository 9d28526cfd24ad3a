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

// hideCauses replaces any error that is not a *wire.Problem with one that the client may see, and logs the cause.
func (s *server) hideCauses(handle httpx.Handler) httpx.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		err := handle(w, r)
		_, isProblem := errors.AsType[*wire.Problem](err)
		if err == nil || isProblem {
			return err
		}

		// A bare ErrUnavailable comes from the mirror, which logs once for all requests why the database is away.
		alreadyLogged := err == store.ErrUnavailable //nolint:errorlint // A wrapped one has a cause of its own.
		clientLeft := r.Context().Err() != nil
		if !alreadyLogged && !clientLeft {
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
