package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Keep is how much of one tenant's own writes is kept, in the audit log and again among the revisions.
type Keep struct{ Rows, Bytes int }

// newestPastKeep selects the key of the newest of a tenant's rows that do not fit within Keep. $1 is the tenant, and $2 and $3 are the Keep.
func newestPastKeep(table, key, size string) string {
	return fmt.Sprintf(`(
		SELECT max(%[2]s) FROM (
			SELECT %[2]s, count(*) OVER newer n, sum(%[3]s) OVER newer bytes FROM %[1]s WHERE tenant = $1 WINDOW newer AS (ORDER BY %[2]s DESC)
		) counted WHERE n > $2 OR bytes > $3)`, table, key, size)
}

// TrimTenant drops the oldest records of what a tenant has written, but no policy's present revision. Operators' writes are never dropped.
func (s *Store) TrimTenant(ctx context.Context, tenant string, keep Keep) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()

	lastRecord := newestPastKeep("audit", "id", "coalesce(pg_column_size(before), 0) + coalesce(pg_column_size(after), 0)")
	lastRevision := newestPastKeep("policy_revisions", "revision", "pg_column_size(spec)")
	batch := &pgx.Batch{}
	batch.Queue(`DELETE FROM audit WHERE tenant = $1 AND id <= `+lastRecord, tenant, keep.Rows, keep.Bytes)
	batch.Queue(`DELETE FROM policy_revisions r WHERE tenant = $1 AND revision <= `+lastRevision+`
		AND NOT EXISTS (SELECT FROM policies p WHERE p.name = r.name AND p.revision = r.revision)`, tenant, keep.Rows, keep.Bytes)

	err := pgx.BeginTxFunc(ctx, s.reads, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		return tx.SendBatch(ctx, batch).Close()
	})
	return failed("trim a tenant's records", err)
}
