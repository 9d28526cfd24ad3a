package store

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestOnlyARestoresLeftoversAreDropped(t *testing.T) {
	s := migrated(t)
	exec(t, s, `CREATE TABLE theirs (); INSERT INTO sessions VALUES ('', 'admin', '', now())`)
	// A version that was lowered by hand is no restore, so nothing is dropped for it.
	exec(t, s, `UPDATE schema_migrations SET version = 1`)
	if err := s.Migrate(t.Context()); err == nil {
		t.Error("the tables were made anew")
	}
	exec(t, s, `DROP TABLE schema_migrations; CREATE TABLE schema_migrations AS SELECT 1::bigint AS version, false AS dirty`)
	check(t, pgx.BeginFunc(t.Context(), s.control, func(tx pgx.Tx) error { return dropLeftovers(t.Context(), tx) }))
	exec(t, s, `SELECT FROM theirs, policies; CREATE TABLE sessions ()`)
}
