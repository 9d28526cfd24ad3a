package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
	"qpacer/internal/stream"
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
		n = len(uses)
		if err != nil {
			return err
		}
		directory, err := r.readDirectory(ctx, uses)
		if err != nil {
			return err
		}
		sheet, err := r.file(ctx, directory, uses)
		if err != nil {
			return err
		}
		r.queueBookmarks(uses)
		return r.post(ctx, directory, sheet)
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

// hostUses is what is new in one host's totals, and where that leaves its bookmarks.
type hostUses struct {
	history.HostUses
	// marks are nil if nothing is new. The next totals are awaited until a time.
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
	var lastHours []history.Millis
	collect(r.batch.Queue(`SELECT start FROM history_hours WHERE start <= $1 ORDER BY start DESC LIMIT $2`, r.now, history.HoursToAppear), pgx.RowTo[history.Millis], &lastHours)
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
		arrived := r.now - history.For(r.began.Sub(h.Read))
		news := hostUses{HostUses: history.HostUses{Host: h.Host}}
		news.marks, news.Uses = before.Advance(h.Totals, arrived)
		if news.marks != nil {
			news.awaited = news.marks[0].At + 2*history.Interval(h.Totals) + lag
			if silence, ended := before.SilenceBefore(news.marks); ended {
				silence.Host = h.Host
				silences = append(silences, silence)
			}
		}
		// Without its bookmarks, all that the host has ever sent would count again.
		if known && !readable {
			news.Uses = nil
		}
		if !known && !history.CountsFromStart(h.Totals, arrived, lastHours) {
			news.Uses = nil
		}
		for i := range news.Uses {
			entries += news.Uses[i].Steps()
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
		column(moved, func(h hostUses) string { return h.Host }),
		column(moved, func(h hostUses) int64 { return int64(h.marks[0].At) }),
		column(moved, func(h hostUses) int64 { return int64(h.awaited) }),
		column(moved, func(h hostUses) []byte { return stream.Encode(h.marks) }),
		firsts, lasts, seriesNumbers(series))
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
func (r *usageRecording) post(ctx context.Context, directory *history.Directory, sheet *history.Sheet) error {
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
			groups = append(groups, group)
			keys = keys[n:]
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
	r.queueGains(directory, gains)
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
			step.Sum = sum
			if extents != nil {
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
