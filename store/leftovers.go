package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Restoring a backup from before a migration leaves that migration's tables behind, as the backup does not know
// them. The earlier release ignores them, but they would fail the next upgrade. So each table and sequence has a
// comment with the schema that made it, which also tells it from those of others who share the database.
const schemaComment = "qpacer schema "

// relation is a table or a sequence.
type relation struct {
	// Kind is TABLE or SEQUENCE, and Name is quoted.
	Kind, Name string
}

// ownRelations selects the tables and sequences that this role owns, leaving out partitions and columns' sequences.
const ownRelations = `
	SELECT CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass::text FROM pg_class c
	WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'schema_migrations'::regclass)
		AND relowner = (SELECT oid FROM pg_roles WHERE rolname = current_user) AND relkind IN ('r', 'p', 'S')
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND refclassid = c.tableoid AND refobjid <> c.oid AND deptype IN ('a', 'i'))`

func listRelations(ctx context.Context, tx pgx.Tx, condition string) ([]relation, error) {
	rows, _ := tx.Query(ctx, ownRelations+" AND "+condition)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[relation])
}

// markRelation notes the schema that has made a relation.
func markRelation(ctx context.Context, tx pgx.Tx, made relation, schema int) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(`COMMENT ON %s %s IS '%s%d'`, made.Kind, made.Name, schemaComment, schema))
	return err
}

// dropLeftovers drops each relation that a later schema than the database's has made, and that is older than
// the table schema_migrations. Only a restore leaves a relation like that.
func dropLeftovers(ctx context.Context, tx pgx.Tx) error {
	leftovers, err := listRelations(ctx, tx, `oid < 'schema_migrations'::regclass
		AND substring(obj_description(oid, 'pg_class') FROM '^`+schemaComment+`(\d+)$')::bigint > (SELECT version FROM schema_migrations)`)
	if err != nil {
		return err
	}

	// Tables may refer to each other and to sequences, so they go together and first.
	for _, kind := range []string{"TABLE", "SEQUENCE"} {
		var names []string
		for _, leftover := range leftovers {
			if leftover.Kind == kind {
				names = append(names, leftover.Name)
			}
		}
		if len(names) == 0 {
			continue
		}
		if _, err := tx.Exec(ctx, "DROP "+kind+" "+strings.Join(names, ", ")); err != nil {
			return fmt.Errorf("drop what a restore has left of a later schema: %w", err)
		}
	}
	return nil
}
