package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

var (
	// ErrUnavailable is in the chain of every error that comes from the database's being away or busy.
	ErrUnavailable = errors.New("the database is unavailable")
	// ErrDiskFull is in the chain, beside ErrUnavailable, where PostgreSQL has no room left.
	ErrDiskFull = errors.New("the database's disk is full")
)

// Some of PostgreSQL's SQLSTATE codes.
const (
	undefinedTable   = "42P01"
	diskFull         = "53100"
	lockNotAvailable = "55P03"
)

// awayClasses are the SQLSTATE classes that say nothing about the statement: connection, transaction
// state, authorisation, catalogue, rollback, resources, locks, operator intervention and system error.
var awayClasses = []string{"08", "25", "28", "3D", "40", "53", "55", "57", "58"}

// failed wraps an error with the action that met it, and marks it if trying again may help.
func failed(action string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", action, err)
	if hasCode(err, diskFull) {
		return marked{marked{err, ErrDiskFull}, ErrUnavailable}
	}
	if mayPass(err) {
		return marked{err, ErrUnavailable}
	}
	return err
}

// hasCode reports whether PostgreSQL refused a statement with this SQLSTATE.
func hasCode(err error, code string) bool {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	return refused && refusal.Code == code
}

// mayPass reports whether an error comes from the database's state or from the way to it, and not from the statement.
func mayPass(err error) bool {
	if NeedsMigrating(err) {
		return true
	}
	if refusal, refused := errors.AsType[*pgconn.PgError](err); refused {
		return slices.Contains(awayClasses, refusal.Code[:2])
	}
	return isConnectionError(err)
}

// isConnectionError reports whether an error is the connection's, as against one of reading or writing a value.
func isConnectionError(err error) bool {
	_, unreachable := errors.AsType[*pgconn.ConnectError](err)
	_, broken := errors.AsType[net.Error](err)
	if unreachable || broken || pgconn.SafeToRetry(err) {
		return true
	}
	endings := []error{io.EOF, io.ErrUnexpectedEOF, context.Canceled, pgconn.ErrConnClosed}
	return slices.ContainsFunc(endings, func(ending error) bool { return errors.Is(err, ending) })
}

// marked is an error with the text of its cause, which errors.Is matches to both the cause and the mark.
type marked struct {
	error
	mark error
}

func (m marked) Unwrap() []error { return []error{m.mark, m.error} }
