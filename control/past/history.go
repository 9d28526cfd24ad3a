package past

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"qpacer/control/mirror"
	"qpacer/control/query"
	"qpacer/internal/history"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream"
	"qpacer/store"
	"qpacer/wire"
)

const (
	// maxBatchTotals bounds the hosts of one transaction.
	maxBatchTotals = 2000
	// maxPagePoints bounds one answer. A page of long series has fewer of them.
	maxPagePoints = 200_000
	// usageShare spaces the passes out where they would take more than one part in so many of the time.
	usageShare = 300
)

// History records what tenants and policies use, and what happens to policies and hosts. It takes none of
// the locks that reports and writes need, so it holds up neither.
type History struct {
	store   *store.Store
	mirror  *mirror.Mirror
	queries *query.Queries
	timing  Timing
	records bool

	mu sync.Mutex
	// pending has each host's latest totals, which stand for all before them.
	pending map[string]store.HostTotals
	// last belongs to RecordEvents.
	last lastLook
}

// Timing holds the intervals that History goes by. control.Timing explains each.
type Timing struct {
	Lease, Usage, Events, Prune time.Duration
	// Retention is negative where nothing is to be recorded.
	Retention time.Duration
}

// New returns the history of one replica.
func New(db *store.Store, m *mirror.Mirror, q *query.Queries, timing Timing) *History {
	return &History{store: db, mirror: m, queries: q, timing: timing, records: timing.Retention >= 0, pending: map[string]store.HostTotals{}}
}

// Offer takes in the totals of a host whose stream has been given its lease.
func (h *History) Offer(host string, totals *stream.Totals, arrived time.Time) {
	if !h.records {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pending[host] = store.HostTotals{Host: host, Totals: totals.Replacing(h.pending[host].Totals), Read: arrived}
}

// KeepRecordingUsage waits up to twice as long after a pass that was slow. Each rewrites every series' newest steps,
// however little it adds to them.
func (h *History) KeepRecordingUsage(ctx context.Context) {
	for took := time.Duration(0); loop.Pause(ctx, min(max(usageShare*took, h.timing.Usage), 2*h.timing.Usage)); {
		started := time.Now()
		h.mirror.Attempt(ctx, h.RecordUsage)
		took = time.Since(started)
	}
}

// RecordUsage stores the pending totals, and keeps those that it could not.
func (h *History) RecordUsage(ctx context.Context) error {
	h.mu.Lock()
	hosts := slices.Collect(maps.Values(h.pending))
	h.mu.Unlock()
	if len(hosts) == 0 {
		return nil
	}
	retention, err := h.store.Retention(ctx)
	if err != nil {
		return err
	}
	for len(hosts) > 0 {
		n, err := h.store.RecordUsage(ctx, hosts[:min(len(hosts), maxBatchTotals)], retention, history.For(3*h.timing.Usage))
		if err != nil {
			return err
		}
		h.mu.Lock()
		for _, recorded := range hosts[:n] {
			if h.pending[recorded.Host].Totals == recorded.Totals {
				delete(h.pending, recorded.Host)
			}
		}
		h.mu.Unlock()
		hosts = hosts[n:]
	}
	return nil
}

// UsageQuery asks for a page of history.
type UsageQuery struct {
	store.SeriesFilter
	// To is now if it is zero, and From an hour before To. A Step of 0 is chosen to suit them.
	From, To time.Time
	Step     time.Duration
	// Points asks for more than the totals.
	Points      bool
	Skip, Limit int
}

// Usage returns a page of history, and whether there is another. It may have fewer items than were asked for.
func (h *History) Usage(ctx context.Context, q UsageQuery) (page wire.History, more bool, err error) {
	clock, err := h.store.HistoryClock(ctx)
	if err != nil {
		return page, false, err
	}
	retention, err := h.retention(ctx)
	if err != nil {
		return page, false, err
	}
	r, err := history.NewRange(q.span(clock.Now), history.For(q.Step), clock.Now, retention)
	if err != nil {
		return page, false, wire.InvalidRequest.Wrap(err)
	}
	if q.Points {
		q.Limit = min(q.Limit, maxPagePoints/max(r.Points(), 1))
	}
	silences, err := h.uncountedSilences(ctx, r.Span, clock.Now)
	if err != nil {
		return page, false, err
	}
	missing := r.Missing(silences)
	q.Silent = slices.Collect(maps.Keys(missing))
	sums, err := h.store.SumUsage(ctx, q.SeriesFilter, r.Span, q.Skip, q.Limit+1)
	if err != nil {
		return page, false, err
	}
	more = len(sums) > q.Limit
	sums = sums[:min(len(sums), q.Limit)]
	page = wire.History{From: r.From.Time(), To: r.To.Time(), StepSeconds: int64(r.Step.Seconds()), Items: make([]wire.Series, len(sums))}
	// A step that some hosts have yet to report would look like a dip.
	complete := r.Until(clock.Complete)
	points := map[history.SeriesID][]wire.Point{}
	for i, sum := range sums {
		item := r.Series(sum.Value, sum.Sum)
		item.Missing = missing[sum.ID]
		item.Estimated = item.Estimated || item.Missing != nil
		if q.Points {
			item.Points = complete.Blank()
			points[sum.ID] = item.Points
		}
		page.Items[i] = item
	}
	return page, more, h.fillPoints(ctx, complete, points, silences)
}

// uncountedSilences has none that go on where history is off, as no host's totals are then expected.
func (h *History) uncountedSilences(ctx context.Context, span history.Span, now history.Millis) ([]history.Silence, error) {
	silences, err := h.store.UncountedSilences(ctx, span, now)
	return slices.DeleteFunc(silences, func(s history.Silence) bool { return s.Ongoing && !h.records }), err
}

// fillPoints gives blank points their usage, and marks those in which a host was silent.
func (h *History) fillPoints(ctx context.Context, r history.Range, points map[history.SeriesID][]wire.Point, uncounted []history.Silence) error {
	if len(points) == 0 {
		return nil
	}
	series := slices.Collect(maps.Keys(points))
	counted, err := h.store.CountedSilences(ctx, series, r)
	if err != nil {
		return err
	}
	r.MarkGaps(points, slices.Concat(counted, uncounted))
	return h.store.UsagePoints(ctx, series, r, func(key history.Key, sum history.Sum) {
		r.Fill(points[key.Series], key.Start, sum)
	})
}

func (q *UsageQuery) span(now history.Millis) history.Span {
	span := history.Span{From: history.At(q.From), To: history.At(q.To)}
	if q.To.IsZero() {
		span.To = now
	}
	if q.From.IsZero() {
		span.From = span.To - history.For(time.Hour)
	}
	return span
}
