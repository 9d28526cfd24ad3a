package store

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
)

const seriesColumns = `id, tenant, policy, host, weight, used`

func scanSeries(row pgx.CollectableRow) (s history.Series, err error) {
	err = row.Scan(&s.ID, &s.Tenant, &s.Policy, &s.Host, &s.Weight, &s.Used)
	return s, err
}

// readDirectory reads the active series, and which of the uses' policies the database has had.
func (r *usageRecording) readDirectory(ctx context.Context, all []hostUses) (*history.Directory, error) {
	named := map[string]bool{}
	for _, h := range all {
		for i := range h.Uses {
			named[h.Uses[i].Policy] = true
		}
	}
	policies := slices.Collect(maps.Keys(named))

	var active []history.Series
	activeRows := r.batch.Queue(`SELECT `+seriesColumns+` FROM usage_series WHERE NOT displaced AND used > $1`, r.now-history.ActiveFor)
	collect(activeRows, scanSeries, &active)

	var known []string
	knownRows := r.batch.Queue(`SELECT n FROM unnest($1::text[]) n WHERE EXISTS (SELECT FROM policy_revisions WHERE name = n)`, policies)
	collect(knownRows, pgx.RowTo[string], &known)

	if err := r.send(ctx); err != nil {
		return nil, err
	}
	return history.NewDirectory(active, known, r.now), nil
}

// file enters the uses under their series, and stores which series have come and which have given way.
func (r *usageRecording) file(ctx context.Context, directory *history.Directory, all []hostUses) (*history.Sheet, error) {
	directory.Admit(column(all, func(h hostUses) history.HostUses { return h.HostUses }))
	if len(directory.Displaced) > 0 {
		r.batch.Queue(`UPDATE usage_series SET displaced = true WHERE id = ANY ($1)`, seriesNumbers(directory.Displaced))
	}

	sheet := r.enter(directory, all)
	if len(directory.Added) == 0 {
		return sheet, nil
	}

	var added []history.Series
	addedRows := r.batch.Queue(`
		INSERT INTO usage_series (tenant, policy, host, used) SELECT *, $4::bigint FROM unnest($1::text[], $2::text[], $3::text[])
		ON CONFLICT (tenant, policy) DO UPDATE SET host = excluded.host, used = excluded.used, displaced = false RETURNING `+seriesColumns,
		column(directory.Added, func(s history.Series) string { return s.Tenant }),
		column(directory.Added, func(s history.Series) string { return s.Policy }),
		column(directory.Added, func(s history.Series) string { return s.Host }), r.now)
	collect(addedRows, scanSeries, &added)
	if err := r.send(ctx); err != nil {
		return nil, err
	}

	// The first sheet has stand-in ids for the new series, so it is made again with the real ones.
	directory.Number(added)
	return r.enter(directory, all), nil
}

// enter puts the hosts' uses on a new sheet, and notes each host's series.
func (r *usageRecording) enter(directory *history.Directory, all []hostUses) *history.Sheet {
	sheet := history.NewSheet(r.now, r.retention)
	var ids []history.SeriesID
	for n := range all {
		h := &all[n]
		h.series = h.series[:0]
		for i := range h.Uses {
			use := &h.Uses[i]
			ids = directory.File(ids[:0], h.Host, use.Subject)
			for _, id := range ids {
				sheet.Enter(id, use)
			}
			if use.Ongoing {
				h.series = append(h.series, ids...)
			}
		}
		slices.Sort(h.series)
		h.series = slices.Compact(h.series)
	}
	return sheet
}

// queueGains adds to the series' own sums.
func (r *usageRecording) queueGains(directory *history.Directory, gains map[history.SeriesID]*history.Sum) {
	ids := slices.Collect(maps.Keys(gains))
	weights := directory.Weights(gains)
	r.batch.Queue(`
		UPDATE usage_series s SET used = $5, tx_bytes = s.tx_bytes + g.bytes, held = s.held + g.held, weight = g.weight
		FROM unnest($1::integer[], $2::float8[], $3::bigint[], $4::float8[]) g (id, bytes, held, weight) WHERE s.id = g.id`,
		seriesNumbers(ids),
		column(ids, func(id history.SeriesID) float64 { return gains[id].Bytes() }),
		column(ids, func(id history.SeriesID) int64 { return int64(gains[id].Held) }),
		column(ids, func(id history.SeriesID) float64 { return weights[id] }), r.now)
}
