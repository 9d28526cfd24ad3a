package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/history"
	"qpacer/stream"
)

// HostTotals is a host's running totals, and when they arrived by this process's clock.
type HostTotals struct {
	Host   string
	Totals *stream.Totals
	Read   time.Time
}

// maxEntries is about how many steps of hosts' lines one transaction takes in.
const maxEntries = 200_000

// RecordUsage adds what is new in distinct hosts' totals to the history, and returns how many of them it got
// to, which is at least one. It is safe to repeat, on any replica and in any order. The next totals are
// to be expected within lag of being due.
func (s *Store) RecordUsage(ctx context.Context, hosts []HostTotals, retention, lag history.Millis) (n int, err error) {
	err = s.recording(ctx, "usage", func(ctx context.Context, tx pgx.Tx, now history.Millis) error {
		r := &usageRecording{tx: tx, now: now, began: time.Now(), retention: retention}
		uses, err := r.advance(ctx, hosts, lag)
		if n = len(uses); err != nil {
			return err
		}
		sheet, err := r.file(ctx, uses)
		if err != nil {
			return err
		}
		r.queueBookmarks(uses)
		return r.post(ctx, sheet)
	})
	return n, failed("record usage", err)
}

// usageRecording is one transaction of RecordUsage.
type usageRecording struct {
	tx             pgx.Tx
	now, retention history.Millis
	began          time.Time
	// batch gathers the statements for the next round trip.
	batch pgx.Batch
}

func (r *usageRecording) send(ctx context.Context) error {
	batch := r.batch
	r.batch = pgx.Batch{}
	return r.tx.SendBatch(ctx, &batch).Close()
}

// hostUses is what is new in one host's totals.
type hostUses struct {
	host string
	uses []history.Use
	// marks are nil if nothing is. The next totals are awaited until a time.
	marks   history.Bookmarks
	awaited history.Millis
	// series are those in which it still has QPs, once the uses are filed.
	series []history.SeriesID
}

type storedBookmarks struct {
	Host      string
	Bookmarks []byte
}

// advance works out what is new in the hosts' totals, and stores the silences that they end.
func (r *usageRecording) advance(ctx context.Context, hosts []HostTotals, lag history.Millis) (all []hostUses, err error) {
	var stored []storedBookmarks
	var silences []history.Silence
	collect(r.batch.Queue(`SELECT host, bookmarks FROM usage_bookmarks WHERE host = ANY ($1)`,
		column(hosts, func(h HostTotals) string { return h.Host })), pgx.RowToStructByPos[storedBookmarks], &stored)
	if err := r.send(ctx); err != nil {
		return nil, err
	}
	byHost := make(map[string][]byte, len(stored))
	for _, row := range stored {
		byHost[row.Host] = row.Bookmarks
	}
	for entries := 0; len(all) < len(hosts) && entries < maxEntries; {
		h := hosts[len(all)]
		data, known := byHost[h.Host]
		before, readable := history.DecodeBookmarks(data)
		news := hostUses{host: h.Host}
		news.marks, news.uses = before.Advance(h.Totals, r.now-history.For(r.began.Sub(h.Read)))
		if news.marks != nil {
			news.awaited = news.marks[0].At + 2*history.Interval(h.Totals) + lag
			if silence, ended := before.SilenceBefore(news.marks); ended {
				silence.Host = h.Host
				silences = append(silences, silence)
			}
		}
		// Without its bookmarks, all that the host has ever sent would count again.
		if known && !readable {
			news.uses = nil
		}
		for i := range news.uses {
			entries += news.uses[i].Steps()
		}
		all = append(all, news)
	}
	queueSilences(&r.batch, silences)
	return all, nil
}

// queueBookmarks moves the hosts' bookmarks on.
func (r *usageRecording) queueBookmarks(all []hostUses) {
	moved := slices.DeleteFunc(slices.Clone(all), func(h hostUses) bool { return h.marks == nil })
	// PostgreSQL has no array of arrays that differ in length, so the series come as one, with each host's bounds in it.
	var series []history.SeriesID
	var firsts, lasts []int32
	for _, h := range moved {
		firsts = append(firsts, int32(len(series)+1))
		series = append(series, h.series...)
		lasts = append(lasts, int32(len(series)))
	}
	r.batch.Queue(`
		INSERT INTO usage_bookmarks (host, reached, awaited, bookmarks, series)
		SELECT host, reached, awaited, bookmarks, ($7::integer[])[first:last]
		FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bytea[], $5::integer[], $6::integer[]) b (host, reached, awaited, bookmarks, first, last)
		ON CONFLICT (host) DO UPDATE SET reached = excluded.reached, awaited = excluded.awaited, bookmarks = excluded.bookmarks, series = excluded.series`,
		column(moved, func(h hostUses) string { return h.host }),
		column(moved, func(h hostUses) int64 { return int64(h.marks[0].At) }),
		column(moved, func(h hostUses) int64 { return int64(h.awaited) }),
		column(moved, func(h hostUses) []byte { return stream.Encode(h.marks) }),
		firsts, lasts, seriesNumbers(series))
}

// file enters the uses under their series, and makes those that are new.
func (r *usageRecording) file(ctx context.Context, all []hostUses) (*history.Sheet, error) {
	named := map[string]bool{}
	for _, h := range all {
		for i := range h.uses {
			named[h.uses[i].Policy] = true
		}
	}
	var active, added []history.Series
	var known []string
	collect(r.batch.Queue(`SELECT id, tenant, policy, host FROM usage_series WHERE used > $1`, r.now-history.ActiveFor), scanSeries, &active)
	collect(r.batch.Queue(`SELECT n FROM unnest($1::text[]) n WHERE EXISTS (SELECT FROM policy_revisions WHERE name = n)`, slices.Collect(maps.Keys(named))), pgx.RowTo[string], &known)
	if err := r.send(ctx); err != nil {
		return nil, err
	}
	directory, sheet := history.NewDirectory(active, known), history.NewSheet(r.now, r.retention)
	enter(all, directory, sheet)
	if len(directory.Added) == 0 {
		return sheet, nil
	}
	collect(r.batch.Queue(`
		INSERT INTO usage_series (tenant, policy, host, used) SELECT *, $4::bigint FROM unnest($1::text[], $2::text[], $3::text[])
		ON CONFLICT (tenant, policy) DO UPDATE SET host = excluded.host, used = excluded.used RETURNING id, tenant, policy, host`,
		column(directory.Added, func(s history.Series) string { return s.Tenant }), column(directory.Added, func(s history.Series) string { return s.Policy }),
		column(directory.Added, func(s history.Series) string { return s.Host }), r.now), scanSeries, &added)
	if err := r.send(ctx); err != nil {
		return nil, err
	}
	directory, sheet = history.NewDirectory(append(active, added...), known), history.NewSheet(r.now, r.retention)
	enter(all, directory, sheet)
	return sheet, nil
}

// enter puts the hosts' uses on a sheet, and notes each host's series.
func enter(all []hostUses, directory *history.Directory, sheet *history.Sheet) {
	var ids []history.SeriesID
	for n := range all {
		h := &all[n]
		h.series = h.series[:0]
		for i := range h.uses {
			use := &h.uses[i]
			ids = directory.File(ids[:0], h.host, use.Subject)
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
}

func scanSeries(row pgx.CollectableRow) (s history.Series, err error) {
	return s, row.Scan(&s.ID, &s.Tenant, &s.Policy, &s.Host)
}

const sumColumns = `tx_bytes, gap_bytes, peak_bytes, allowed_bits, measured, capped, held, estimated, outside_bytes`

// sumTargets are for sumColumns, after some others.
func sumTargets(s *history.Sum, before ...any) []any {
	return append(before, &s.TxBytes, &s.GapBytes, &s.PeakBytes, &s.AllowedBits, (*int64)(&s.Measured), (*int64)(&s.Capped), (*int64)(&s.Held), &s.Estimated, &s.OutsideBytes)
}

// stepGroup is steps of one partition.
type stepGroup struct {
	partition string
	tier      history.Tier
	keys      []history.Key
}

// post reads the steps that the sheet touches, and writes them back with it added.
func (r *usageRecording) post(ctx context.Context, sheet *history.Sheet) error {
	var partitions []string
	collect(r.batch.Queue(partitionsQuery, column(stepTables[:], func(p partitioned) string { return p.name })), pgx.RowTo[string], &partitions)
	if err := r.send(ctx); err != nil {
		return err
	}
	steps := sheet.Touched()
	var groups []stepGroup
	for tier, table := range stepTables {
		keys := slices.SortedFunc(maps.Keys(steps[tier]), func(a, b history.Key) int {
			return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Series, b.Series))
		})
		for len(keys) > 0 {
			end := keys[0].Start.Floor(table.span()) + table.span()
			n, _ := slices.BinarySearchFunc(keys, end, func(k history.Key, end history.Millis) int { return cmp.Compare(k.Start, end) })
			group := stepGroup{table.prepare(&r.batch, &partitions, keys[0].Start), history.Tier(tier), keys[:n]}
			groups, keys = append(groups, group), keys[n:]
		}
	}
	// A statement cannot be described before its table is there.
	if err := r.send(ctx); err != nil {
		return err
	}
	for _, group := range groups {
		r.queueRead(group, steps[group.tier])
	}
	if err := r.send(ctx); err != nil {
		return err
	}
	gains := sheet.Post(steps)
	for _, group := range groups {
		r.queueWrite(group, steps[group.tier])
	}
	ids := slices.Collect(maps.Keys(gains))
	r.batch.Queue(`
		UPDATE usage_series s SET used = $4, tx_bytes = s.tx_bytes + g.bytes, held = s.held + g.held
		FROM unnest($1::integer[], $2::float8[], $3::bigint[]) g (id, bytes, held) WHERE s.id = g.id`,
		seriesNumbers(ids), column(ids, func(id history.SeriesID) float64 { return gains[id].Bytes() }),
		column(ids, func(id history.SeriesID) int64 { return int64(gains[id].Held) }), r.now)
	return r.send(ctx)
}

func startOf(k history.Key) int64  { return int64(k.Start) }
func seriesOf(k history.Key) int32 { return int32(k.Series) }

func (r *usageRecording) queueRead(group stepGroup, steps map[history.Key]*history.Step) {
	r.batch.Queue(`
		SELECT start, series, extents, `+sumColumns+` FROM unnest($1::bigint[], $2::integer[]) k (t, id),
			LATERAL (SELECT * FROM `+group.partition+` WHERE start = t AND series = id OFFSET 0) step`,
		column(group.keys, startOf), column(group.keys, seriesOf)).Query(func(rows pgx.Rows) error {
		var key history.Key
		var sum history.Sum
		var extents []byte
		_, err := pgx.ForEachRow(rows, sumTargets(&sum, (*int64)(&key.Start), (*int32)(&key.Series), &extents), func() error {
			step := steps[key]
			if step.Sum = sum; extents != nil {
				_, _ = binary.Decode(extents, binary.LittleEndian, &step.Extents) // without them, times that overlap may count twice in this step
			}
			return nil
		})
		return err
	})
}

func (r *usageRecording) queueWrite(group stepGroup, steps map[history.Key]*history.Step) {
	rows := column(group.keys, func(k history.Key) *history.Step { return steps[k] })
	extents := make([][]byte, len(rows))
	if group.tier == history.TenSeconds {
		for i, step := range rows {
			extents[i], _ = binary.Append(nil, binary.LittleEndian, step.Extents) // it has a fixed size
		}
	}
	r.batch.Queue(`
		INSERT INTO `+group.partition+` (start, series, extents, `+sumColumns+`)
		SELECT * FROM unnest($1::bigint[], $2::integer[], $3::bytea[], $4::float8[], $5::float8[], $6::float8[], $7::float8[], $8::integer[], $9::integer[], $10::integer[], $11::boolean[], $12::float8[])
		ON CONFLICT (start, series) DO UPDATE SET extents = excluded.extents, tx_bytes = excluded.tx_bytes, gap_bytes = excluded.gap_bytes, peak_bytes = excluded.peak_bytes,
			allowed_bits = excluded.allowed_bits, measured = excluded.measured, capped = excluded.capped, held = excluded.held, estimated = excluded.estimated,
			outside_bytes = excluded.outside_bytes`,
		column(group.keys, startOf), column(group.keys, seriesOf), extents,
		column(rows, func(s *history.Step) float64 { return s.TxBytes }), column(rows, func(s *history.Step) float64 { return s.GapBytes }),
		column(rows, func(s *history.Step) float64 { return s.PeakBytes }), column(rows, func(s *history.Step) float64 { return s.AllowedBits }),
		column(rows, func(s *history.Step) int32 { return int32(s.Measured) }), column(rows, func(s *history.Step) int32 { return int32(s.Capped) }),
		column(rows, func(s *history.Step) int32 { return int32(s.Held) }), column(rows, func(s *history.Step) bool { return s.Estimated }),
		column(rows, func(s *history.Step) float64 { return s.OutsideBytes }))
}
