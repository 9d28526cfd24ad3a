package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
	"qpacer/internal/stream"
	"qpacer/wire"
)

// writeHistory runs a transaction that holds one of history's locks, and is flushed. It gives work the database's time.
func (s *Store) writeHistory(ctx context.Context, lock string, work func(ctx context.Context, tx pgx.Tx, now history.Millis) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*queryTimeout)
	defer cancel()
	return pgx.BeginTxFunc(ctx, s.history, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		var now history.Millis
		batch := &pgx.Batch{}
		batch.Queue(`SET LOCAL idle_in_transaction_session_timeout = '15s'`) // frees the lock from a replica that has frozen
		batch.Queue(`SET LOCAL jit = off`)
		batch.Queue(flushCommit)
		batch.Queue(`SELECT FROM history_locks WHERE name = $1 FOR UPDATE`, lock)
		batch.Queue(`SELECT ` + millis("clock_timestamp()")).QueryRow(func(row pgx.Row) error { return row.Scan(&now) })
		if err := tx.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
		return work(ctx, tx, now)
	})
}

// SeriesFilter picks the series of one tenant each, or of one policy each.
type SeriesFilter struct {
	// By is wire.ByTenant or wire.ByPolicy.
	By string
	// Tenant, unless nil, keeps only what that tenant's QPs sent. Policy, unless "", keeps only what QPs sent under that policy.
	Tenant *string
	Policy string
	// Silent are series to list even if they have no usage, as some of their hosts were not heard from.
	Silent []history.SeriesID
}

// SeriesSum is one series' usage over some time.
type SeriesSum struct {
	ID history.SeriesID
	// Value is its tenant or its policy.
	Value string
	history.Sum
}

// summed adds up each of sumColumns over some steps.
const summed = `sum(tx_bytes) tx_bytes, sum(gap_bytes) gap_bytes, max(peak_bytes) peak_bytes, sum(allowed_bits) allowed_bits,
	sum(measured) measured, sum(capped) capped, sum(held) held, bool_or(estimated) estimated, sum(outside_bytes) outside_bytes`

// noUsage is the values of sumColumns for a step in which nothing was sent.
const noUsage = `0, 0, 0, 0, 0, 0, 0, false, 0`

// stepsOf selects the steps of some pieces, for the series that meet a condition.
func stepsOf(pieces []history.Piece, series string) string {
	queries := column(pieces, func(p history.Piece) string {
		const query = `SELECT start, series, %s FROM %s WHERE start >= %d AND start < %d AND series %s`
		return fmt.Sprintf(query, sumColumns, stepTables[p.Tier].name, p.From, p.To, series)
	})
	return strings.Join(queries, " UNION ALL ")
}

// fewSeries is about how many it is quicker to look up in each step than to pick out of all of a large fleet's.
const fewSeries = 100

// stepsOfFew is stepsOf for the few series in an array. The index begins with a step's start, so a scan of a range would read
// every series. This looks the series up at each start, and OFFSET 0 keeps the planner from turning that back into a scan.
func stepsOfFew(pieces []history.Piece, series string) string {
	queries := column(pieces, func(p history.Piece) string {
		const query = `SELECT step.* FROM generate_series(%[3]d::bigint, %[4]d, %[5]d) t, LATERAL (
			SELECT start, series, %[1]s FROM %[2]s WHERE start = t AND start BETWEEN %[3]d AND %[4]d AND series = ANY (%[6]s) OFFSET 0) step`
		width := p.Tier.Width()
		firstStart := (p.From + width - 1).Floor(width)
		return fmt.Sprintf(query, sumColumns, stepTables[p.Tier].name, firstStart, p.To-1, width, series)
	})
	return strings.Join(queries, " UNION ALL ")
}

// readSteps runs a query on steps, and calls visit after scanning each row into targets. The query's text is new
// each time, so its description is not cached. JIT is off, as compiling the query takes longer than running it.
func (s *Store) readSteps(ctx context.Context, sql string, args []any, targets []any, visit func() error) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()

	options := pgx.TxOptions{BeginQuery: `BEGIN READ ONLY; SET LOCAL jit = off`}
	err := pgx.BeginTxFunc(ctx, s.reads, options, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, sql, append([]any{pgx.QueryExecModeDescribeExec}, args...)...)
		_, err := pgx.ForEachRow(rows, targets, visit)
		return err
	})
	return failed("read history", err)
}

// SumUsage returns the usage in a span of the series that have any, the busiest first, after skipping some.
func (s *Store) SumUsage(ctx context.Context, filter SeriesFilter, span history.Span, skip, limit int) (sums []SeriesSum, err error) {
	pieces := span.Pieces()
	if len(pieces) == 0 {
		return nil, nil
	}

	picked := `SELECT id, tenant AS value FROM usage_series WHERE policy = $2 AND coalesce(tenant = $1, true) AND tenant <> $3`
	if filter.By == wire.ByPolicy {
		picked = `SELECT id, policy AS value FROM usage_series WHERE tenant = coalesce($1, $3) AND policy <> '' AND $2 IN (policy, '')`
	}

	steps := stepsOf(pieces, `IN (SELECT id FROM picked)`)
	if filter.Tenant != nil || filter.Policy != "" {
		steps = stepsOfFew(pieces, `ARRAY (SELECT id FROM picked)`)
	}
	// Each silent series gets one empty step, so that it has a sum.
	steps += ` UNION ALL SELECT 0, unnest($6::integer[]), ` + noUsage
	sql := `
		WITH picked AS (` + picked + `)
		SELECT id, value, ` + sumColumns + ` FROM picked
		JOIN (SELECT series, ` + summed + ` FROM (` + steps + `) steps GROUP BY series) sums ON series = id
		ORDER BY tx_bytes + gap_bytes DESC, value OFFSET $4 LIMIT $5`
	args := []any{filter.Tenant, filter.Policy, history.AllTenants, skip, limit, seriesNumbers(filter.Silent)}

	var sum SeriesSum
	targets := sumTargets(&sum.Sum, &sum.ID, &sum.Value)
	err = s.readSteps(ctx, sql, args, targets, func() error {
		sums = append(sums, sum)
		return nil
	})
	return sums, err
}

// UsagePoints visits the points of a range at which these series have usage.
func (s *Store) UsagePoints(ctx context.Context, series []history.SeriesID, r history.Range, visit func(history.Key, history.Sum)) error {
	pieces := r.PointPieces()
	if len(pieces) == 0 || len(series) == 0 {
		return nil
	}

	steps := stepsOf(pieces, `= ANY ($1::integer[])`)
	if len(series) <= fewSeries {
		steps = stepsOfFew(pieces, `$1::integer[]`)
	}
	sql := `SELECT start - start % $2, series, ` + summed + ` FROM (` + steps + `) steps GROUP BY 1, 2`
	args := []any{seriesNumbers(series), int64(r.Step)}

	var key history.Key
	var sum history.Sum
	targets := sumTargets(&sum, (*int64)(&key.Start), (*int32)(&key.Series))
	return s.readSteps(ctx, sql, args, targets, func() error {
		visit(key, sum)
		return nil
	})
}

// maxAwaited is how far, in milliseconds, a slow host may hold back the newest points.
const maxAwaited = 90 * 1000

// HistoryClock is the database's time, and the time up to which every host that still reports has been counted.
type HistoryClock struct{ Now, Complete history.Millis }

// HistoryClock returns the database's time, and how far the history is complete.
func (s *Store) HistoryClock(ctx context.Context) (HistoryClock, error) {
	clocks, err := read(ctx, s, "read how far history reaches", pgx.RowToStructByPos[HistoryClock], `
		SELECT t, greatest(least((SELECT min(reached) FROM usage_bookmarks WHERE awaited > t), t), t - $1)
		FROM (SELECT `+millis("now()")+` t) clock`, maxAwaited)
	if err != nil {
		return HistoryClock{}, err
	}
	return clocks[0], nil
}

// LifetimeUsage is all that a tenant or a policy has used.
type LifetimeUsage struct {
	stream.Subject
	TxBytes float64
	// Held is for how long its QPs sent all that their limits allowed.
	Held history.Millis
}

// LifetimeUsage returns the usage of each active tenant and policy.
func (s *Store) LifetimeUsage(ctx context.Context) ([]LifetimeUsage, error) {
	return read(ctx, s, "read the totals of tenants and policies", pgx.RowToStructByPos[LifetimeUsage], `
		SELECT tenant, policy, tx_bytes, held FROM usage_series WHERE (tenant = $1 OR policy = '') AND NOT displaced AND used > `+millis("now()")+` - $2`,
		history.AllTenants, history.ActiveFor)
}
