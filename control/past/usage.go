package past

import (
	"context"
	"maps"
	"slices"
	"time"

	"qpacer/internal/history"
	"qpacer/store"
	"qpacer/wire"
)

// maxPagePoints bounds one answer. A page of long series has fewer of them.
const maxPagePoints = 200_000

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

// uncountedSilences returns the times for which the history lacks some host's bytes. Where history is off it leaves out
// those that still go on, as no host's totals are then expected.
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
