package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
)

func scanSilence(row pgx.CollectableRow) (s history.Silence, err error) {
	err = row.Scan(&s.Host, &s.From, &s.To, &s.Series, &s.Ongoing, &s.Counted)
	return s, err
}

// UncountedSilences returns the silences that touch a span and whose bytes the history lacks, in the order of their hosts.
// A host is silent now if it is not connected, or its totals are overdue.
func (s *Store) UncountedSilences(ctx context.Context, span history.Span, now history.Millis) ([]history.Silence, error) {
	return read(ctx, s, "read hosts' silences", scanSilence, `
		SELECT host, start, finish, series, false, false FROM usage_silences WHERE NOT counted AND finish > $1 AND start < $2
		UNION ALL
		SELECT host, reached, $3::bigint, series, true, false FROM usage_bookmarks
		WHERE reached < $2 AND series <> '{}' AND (awaited <= $3 OR host IN (SELECT name FROM hosts WHERE connection IS NULL))
		ORDER BY 1`, span.From, span.To, now)
}

// CountedSilences returns the silences of some series whose bytes the history has, each widened to a range's points.
// Silences that are then equal, as a whole fleet's are after a server was down, come as one and name no host.
func (s *Store) CountedSilences(ctx context.Context, series []history.SeriesID, r history.Range) ([]history.Silence, error) {
	return read(ctx, s, "read hosts' silences", scanSilence, `
		SELECT '', first * $4, (last + 1) * $4, array_agg(DISTINCT id), false, true
		FROM (SELECT start / $4 AS first, (finish - 1) / $4 AS last, series FROM usage_silences WHERE counted AND finish > $1 AND start < $2 AND series && $3) s,
			unnest(series) id
		WHERE id = ANY ($3) GROUP BY first, last`, r.From, r.To, seriesNumbers(series), r.Step)
}

func seriesNumbers(series []history.SeriesID) []int32 {
	return column(series, func(id history.SeriesID) int32 { return int32(id) })
}

// queueSilences stores silences that have just ended. Call it before the hosts' bookmarks are replaced, as it
// takes each silence's series from the old bookmark.
func queueSilences(batch *pgx.Batch, silences []history.Silence) {
	if len(silences) == 0 {
		return
	}
	batch.Queue(`
		INSERT INTO usage_silences (host, start, finish, series, counted)
		SELECT b.host, start, finish, series, counted FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::boolean[]) s (host, start, finish, counted)
		JOIN usage_bookmarks b ON b.host = s.host WHERE series <> '{}'`,
		column(silences, func(s history.Silence) string { return s.Host }),
		column(silences, func(s history.Silence) int64 { return int64(s.From) }),
		column(silences, func(s history.Silence) int64 { return int64(s.To) }),
		column(silences, func(s history.Silence) bool { return s.Counted }))
}

// TidySilences ends the silences of hosts that have been deleted, and drops those that are older than every step.
func (s *Store) TidySilences(ctx context.Context) error {
	err := s.writeHistory(ctx, "usage", func(ctx context.Context, tx pgx.Tx, now history.Millis) error {
		const deleted = `series <> '{}' AND NOT EXISTS (SELECT FROM hosts WHERE name = host)`
		batch := &pgx.Batch{}
		batch.Queue(`INSERT INTO usage_silences (host, start, finish, series, counted) SELECT host, reached, $1, series, false FROM usage_bookmarks WHERE `+deleted, now)
		batch.Queue(`UPDATE usage_bookmarks SET series = '{}' WHERE ` + deleted)
		batch.Queue(`DELETE FROM usage_silences WHERE finish < (SELECT min(start) FROM usage_1d)`)
		return tx.SendBatch(ctx, batch).Close()
	})
	return failed("tidy hosts' silences", err)
}
