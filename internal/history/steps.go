package history

import (
	"math"
	"time"

	"qpacer/rdma"
)

// Millis is a time since 1970, or a duration, in milliseconds.
type Millis int64

const (
	second Millis = 1000
	minute        = 60 * second
	hour          = 60 * minute
	day           = 24 * hour
)

// At converts a time.
func At(t time.Time) Millis { return Millis(t.UnixMilli()) }

// For converts a duration.
func For(d time.Duration) Millis { return Millis(d.Milliseconds()) }

// Time converts back.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)).UTC() }

// Seconds is a duration's length.
func (m Millis) Seconds() float64 { return float64(m) / float64(second) }

// Floor rounds down to a multiple of unit.
func (m Millis) Floor(unit Millis) Millis { return m - m%unit }

func (m Millis) ceil(unit Millis) Millis { return (m + unit - 1).Floor(unit) }

// Span is the time from From until just before To.
type Span struct{ From, To Millis }

func (s Span) length() Millis { return max(s.To-s.From, 0) }

func (s Span) within(other Span) Span { return Span{max(s.From, other.From), min(s.To, other.To)} }

// Tier is one width of step. Each tier holds all usage, and each width is a multiple of the one before. Hourly and
// Daily only sum up FiveMinutes again, so that a long range is read from few rows.
type Tier int

// The tiers.
const (
	TenSeconds Tier = iota
	FiveMinutes
	Hourly
	Daily
	Tiers
)

// Width is the length of the tier's steps.
func (t Tier) Width() Millis { return [Tiers]Millis{10 * second, 5 * minute, hour, day}[t] }

// How long history is kept.
const (
	RetentionDefault  = 90 * 24 * time.Hour
	ShortestRetention = 24 * time.Hour
	RetentionMax      = 10 * 366 * 24 * time.Hour
)

// Oldest is the earliest time for which the tier still has all its steps.
func (t Tier) Oldest(now, retention Millis) Millis {
	if t == TenSeconds {
		retention = day + minute // a request for the last day takes a moment to arrive
	}
	return (now - retention).Floor(FiveMinutes.Width())
}

// SeriesID numbers a subject.
type SeriesID int32

// Key names a step.
type Key struct {
	Start  Millis
	Series SeriesID
}

// Sum is usage over some time. Its bytes are whole numbers, held as floats so that no host can make them overflow.
type Sum struct {
	// TxBytes were measured in that time. GapBytes are its even share of what hosts sent in gaps, which are times
	// for which only a total is known.
	TxBytes, GapBytes float64
	// OutsideBytes is the part of TxBytes from QPs that had no policy's limit.
	OutsideBytes float64
	// PeakBytes is the most TxBytes of any step of ten seconds.
	PeakBytes float64
	// AllowedBits is the sum of the limits, over the time Capped.
	AllowedBits float64
	// The time for which some QP was measured, had a policy's limit, and sent at that limit.
	Measured, Capped, Held Millis
	// Estimated is set if some bytes come from packet counts.
	Estimated bool
}

// Add takes in the usage of another time.
func (s *Sum) Add(other Sum) {
	s.TxBytes += other.TxBytes
	s.GapBytes += other.GapBytes
	s.AllowedBits += other.AllowedBits
	s.OutsideBytes += other.OutsideBytes
	s.Measured += other.Measured
	s.Capped += other.Capped
	s.Held += other.Held
	s.PeakBytes = max(s.PeakBytes, other.PeakBytes)
	s.Estimated = s.Estimated || other.Estimated
}

// Bytes is all that was sent.
func (s *Sum) Bytes() float64 { return s.TxBytes + s.GapBytes }

// rate is the mean rate of so many bits over some time, or nil if that time is 0.
func rate(bits float64, over Millis) *rdma.Kbps {
	if over <= 0 {
		return nil
	}
	return new(rdma.Kbps(whole(bits / float64(over))))
}

// whole rounds to a whole number that cannot overflow.
func whole(x float64) uint64 { return uint64(min(math.Round(x), 1<<63)) }

// Step is a stored Sum.
type Step struct {
	Sum
	// Extents, in a step of ten seconds, say where in it Measured, Capped and Held lie.
	Extents [3]Extent
}

// Extent is the first and last moment of something, from the start of a step.
type Extent struct{ First, Last int16 }

// times lists the step's times in the order of its Extents.
func (s *Step) times() [3]*Millis { return [3]*Millis{&s.Measured, &s.Capped, &s.Held} }

// overlay takes in other hosts' usage of the same ten seconds. Time in which several hosts were active counts
// once: the sum of their times is cut to the extent that holds them all.
func (s *Step) overlay(other *Step) {
	s.Add(other.Sum)
	s.PeakBytes = s.TxBytes
	for i, time := range s.times() {
		extent := &s.Extents[i]
		added := other.Extents[i]
		switch {
		case added == Extent{}:
		case *extent == Extent{}:
			*extent = added
		default:
			*extent = Extent{min(extent.First, added.First), max(extent.Last, added.Last)}
		}

		// The time never falls, since what a gap has added to it has no extent.
		before := *time - *other.times()[i]
		withinExtent := min(*time, Millis(extent.Last-extent.First))
		*time = max(withinExtent, before)
	}
}
