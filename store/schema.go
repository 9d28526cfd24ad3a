package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5/pgconn"

	"qpacer/migrations"
)

var (
	// ErrLaterSchema means that a later release has migrated the database.
	ErrLaterSchema = errors.New("a later release has migrated this database: run that release, or restore a backup")
	// errEarlierSchema comes of a restore from before the last migration.
	errEarlierSchema = errors.New("the database has an earlier release's schema")
)

// schemaVersion is that of this release's last migration. They are numbered from 1.
var schemaVersion = func() int {
	names, _ := fs.Glob(migrations.Files, "*.up.sql") // fails only for a bad pattern
	return len(names)
}()

func checkSchema(version int) error {
	switch {
	case version > schemaVersion:
		return fmt.Errorf("%w (it has schema %d, and this server knows %d)", ErrLaterSchema, version, schemaVersion)
	case version < schemaVersion:
		return errEarlierSchema
	}
	return nil
}

// blameSchema explains a query that PostgreSQL refused. If the schema is not this release's, it returns that
// as the error. Otherwise it returns the error that it was given.
func (s *Store) blameSchema(ctx context.Context, refusal error) error {
	if _, refused := errors.AsType[*pgconn.PgError](refusal); !refused {
		return refusal
	}

	var version int
	if err := s.control.QueryRow(ctx, `SELECT version FROM schema_migrations`).Scan(&version); err != nil {
		return refusal
	}
	return cmp.Or(checkSchema(version), refusal)
}

// NeedsMigrating reports whether an error came from a database that is empty, or has an earlier schema.
func NeedsMigrating(err error) bool {
	return hasCode(err, undefinedTable) || errors.Is(err, errEarlierSchema)
}
