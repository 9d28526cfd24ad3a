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
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case refused && refusal.Code == diskFull:
		return marked{marked{err, ErrDiskFull}, ErrUnavailable}
	case refused && slices.Contains(awayClasses, refusal.Code[:2]), NeedsMigrating(err), !refused && lostTouch(err):
		return marked{err, ErrUnavailable}
	}
	return err
}

// lostTouch reports whether an error is the connection's, as against one of reading or writing a value.
func lostTouch(err error) bool {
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
