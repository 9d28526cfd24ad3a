package history

import (
	"slices"
	"time"

	"qpacer/internal/plumbing/field"
	"qpacer/wire"
)

const (
	// MaxPoints bounds one series' points. A day of the narrowest steps fits.
	MaxPoints = 10_000
	// pointsDefault is about the most that a range gets if no step is asked for.
	pointsDefault = 365
)

var stepsDefault = []Millis{10 * second, 30 * second, minute, 5 * minute, 15 * minute, hour, 3 * hour, 6 * hour, day}

// Range is a span whose ends are those of stored steps, with the time between its points.
type Range struct {
	Span
	Step Millis
}

// NewRange widens what was asked for to the steps that are stored, and cuts it to the time that they cover.
// A step of 0 is chosen to suit the range, and any other is rounded up to whole stored steps.
func NewRange(asked Span, step, now, retention Millis) (Range, error) {
	// narrowest is the width of the narrowest steps that are still kept for a time.
	narrowest := func(t Millis) Millis {
		if t < TenSeconds.Oldest(now, retention) {
			return FiveMinutes.Width()
		}
		return TenSeconds.Width()
	}

	kept := Span{FiveMinutes.Oldest(now, retention), now}
	from := min(max(asked.From, kept.From), kept.To)
	to := min(max(asked.To, kept.From), kept.To)
	r := Range{Span: Span{from.Floor(narrowest(from)), to.ceil(narrowest(to))}}
	if asked.within(kept).length() == 0 {
		r.To = r.From
	}

	if step == 0 {
		step = stepFor(r.length())
	}
	r.Step = step.ceil(narrowest(from))
	if r.Points() > MaxPoints {
		return r, field.Errorf("step", "%s makes %d points of this range, and there may be %d: give a longer step, or a shorter range",
			time.Duration(r.Step)*time.Millisecond, r.Points(), MaxPoints)
	}
	return r, nil
}

// stepFor returns the shortest round step that cuts a length of time into about pointsDefault points at most.
func stepFor(length Millis) Millis {
	for _, step := range stepsDefault {
		if length <= step*pointsDefault {
			return step
		}
	}
	return (length / pointsDefault).ceil(day)
}

// Points counts the range's points. They begin at multiples of the step, but for the first.
func (r Range) Points() int {
	if r.length() == 0 {
		return 0
	}
	return int((r.To.ceil(r.Step) - r.From.Floor(r.Step)) / r.Step)
}

// Until ends the range no later than a time, at the end of a step.
func (r Range) Until(t Millis) Range {
	r.To = max(min(r.To, t.Floor(TenSeconds.Width())), r.From)
	return r
}

// Piece is the steps of one tier that begin in a span.
type Piece struct {
	Tier Tier
	Span
}

// Pieces covers the span with as few steps as can be.
func (s Span) Pieces() []Piece { return s.pieces(Daily) }

// PointPieces is like Pieces, but uses only steps that lie within a single point.
func (r Range) PointPieces() []Piece {
	tier := Daily
	for r.Step%tier.Width() != 0 {
		tier--
	}
	return r.pieces(tier)
}

// pieces covers the middle of the span with steps of the widest tier, and both ends with narrower ones.
func (s Span) pieces(widest Tier) []Piece {
	middle := Span{s.From.ceil(widest.Width()), s.To.Floor(widest.Width())}
	switch {
	case s.length() == 0:
		return nil
	case widest == TenSeconds:
		return []Piece{{widest, s}}
	case middle.length() == 0:
		return s.pieces(widest - 1)
	}

	head := Span{s.From, middle.From}.pieces(widest - 1)
	tail := Span{middle.To, s.To}.pieces(widest - 1)
	return slices.Concat(head, []Piece{{widest, middle}}, tail)
}

// Series returns the API's form of a series that has this total over the range.
func (r Range) Series(value string, total Sum) wire.Series {
	series := wire.Series{
		Value:          value,
		TxBytes:        whole(total.Bytes()),
		GapBytes:       whole(total.GapBytes),
		OutsideBytes:   whole(total.OutsideBytes),
		TxKbps:         rate(8*total.TxBytes, total.Measured),
		LimitKbps:      rate(total.AllowedBits, total.Capped),
		LimitedSeconds: min(total.Held, r.length()).Seconds(),
		Estimated:      total.Estimated || total.GapBytes > 0,
	}
	if total.Measured > 0 {
		// Usage that lasted less than a step would have a peak below its mean, so the mean is the least that the peak can be.
		meanBytesPerStep := total.TxBytes * float64(TenSeconds.Width()) / float64(total.Measured)
		series.PeakKbps = rate(8*max(total.PeakBytes, meanBytesPerStep), TenSeconds.Width())
	}
	return series
}

// Blank returns the range's points, with their times and no usage.
func (r Range) Blank() []wire.Point {
	points := make([]wire.Point, r.Points())
	for i := range points {
		points[i].Time = max(r.From.Floor(r.Step)+Millis(i)*r.Step, r.From).Time()
	}
	return points
}

// Fill gives a point from Blank its usage. start is the multiple of the step at which the point begins.
func (r Range) Fill(points []wire.Point, start Millis, sum Sum) {
	p := &points[r.index(start)]
	p.TxBytes = whole(sum.Bytes())
	p.TxKbps = rate(8*sum.TxBytes, sum.Measured)
	p.LimitKbps = rate(sum.AllowedBits, sum.Capped)
	if sum.OutsideBytes > 0 && p.LimitKbps != nil {
		p.OutsideKbps = rate(8*sum.OutsideBytes, sum.Measured)
	}
	p.LimitedSeconds = min(sum.Held, r.Step).Seconds()
	p.Estimated = sum.Estimated
	p.Gap = p.Gap || sum.GapBytes > 0
}
