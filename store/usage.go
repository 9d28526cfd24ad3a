package store

import (
	"context"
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

// maxEntries is about how many steps one transaction adds to. The hosts beyond that wait for the next.
const maxEntries = 200_000

// RecordUsage adds what is new in some hosts' totals to the history. The hosts must be distinct. It returns how
// many of them it got to, which is at least one. It is safe to repeat, on any replica and in any order.
// lag is how late a host's next totals may be before the host counts as silent.
func (s *Store) RecordUsage(ctx context.Context, hosts []HostTotals, retention, lag history.Millis) (n int, err error) {
	err = s.writeHistory(ctx, "usage", func(ctx context.Context, tx pgx.Tx, now history.Millis) error {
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
	// began is the same moment as now, by this process's clock.
	began time.Time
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
	// marks are nil if nothing is new.
	marks history.Bookmarks
	// awaited is the time until which the host's next totals are expected.
	awaited history.Millis
	// series are those in which the host still has QPs. usageRecording.enter sets them.
	series []history.SeriesID
}

// storedBookmarks is a row of usage_bookmarks.
type storedBookmarks struct {
	Host      string
	Bookmarks []byte
}

// advance works out what is new in the hosts' totals, and stores the silences that they end. It stops at the host
// that brings the work past maxEntries.
func (r *usageRecording) advance(ctx context.Context, hosts []HostTotals, lag history.Millis) (all []hostUses, err error) {
	var lastHours []history.Millis
	hourRows := r.batch.Queue(`SELECT start FROM history_hours WHERE start <= $1 ORDER BY start DESC LIMIT $2`, r.now, history.HoursToAppear)
	collect(hourRows, pgx.RowTo[history.Millis], &lastHours)

	var stored []storedBookmarks
	names := column(hosts, func(h HostTotals) string { return h.Host })
	bookmarkRows := r.batch.Queue(`SELECT host, bookmarks FROM usage_bookmarks WHERE host = ANY ($1)`, names)
	collect(bookmarkRows, pgx.RowToStructByPos[storedBookmarks], &stored)

	if err := r.send(ctx); err != nil {
		return nil, err
	}

	byHost := make(map[string][]byte, len(stored))
	for _, row := range stored {
		byHost[row.Host] = row.Bookmarks
	}

	var silences []history.Silence
	entries := 0
	for _, h := range hosts {
		if entries >= maxEntries {
			break
		}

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
