package history

import (
	"cmp"
	"math"
	"slices"

	"qpacer/internal/stream"
)

// A subject's weight is about what it has sent in the last hour. When there are more subjects than series, the heavier get them.
const (
	weighedOver = hour
	// displacingRatio is how many times heavier a newcomer must be than the series that gives way. So two subjects
	// of like weight do not keep displacing each other, and a place changes hands only a few dozen times a day.
	displacingRatio = 2
)

// weightOf estimates a weight from a line's running total. So a subject that has no series, and hence no
// stored weight, still gains weight as it sends.
func weightOf(line *stream.Total) float64 {
	return float64(line.TxBytes) * float64(weighedOver) / float64(max(For(line.Measured.Time), weighedOver))
}

// faded is what a weight has become after some time.
func faded(weight float64, after Millis) float64 {
	return math.Floor(weight * math.Exp(-float64(max(after, 0))/float64(weighedOver)))
}

// quota bounds the active series of one kind, in all and for each host that brings them in.
type quota struct {
	all     places
	perHost int
	byHost  map[string]*places
}

func newQuota(most, perHost int) *quota {
	return &quota{all: places{most: most}, perHost: perHost, byHost: map[string]*places{}}
}

// places is room for a number of series, and the series that have taken it.
type places struct {
	most, taken int
	// holders may still list some that have been displaced.
	holders []*holder
	sorted  bool
}

// holder is a series that has a place, or had one.
type holder struct {
	Series
	displaced bool
}

func (q *quota) ofHost(host string) *places {
	if q.byHost[host] == nil {
		q.byHost[host] = &places{most: q.perHost}
	}
	return q.byHost[host]
}

func (q *quota) take(h *holder) {
	for _, p := range []*places{&q.all, q.ofHost(h.Host)} {
		p.taken++
		p.holders = append(p.holders, h)
	}
}

func (q *quota) release(h *holder) {
	h.displaced = true
	q.all.taken--
	q.ofHost(h.Host).taken--
}

// rival returns the series that would have to give way to one from a host, or nil if there is room. A host that
// has brought in all that it may can displace only its own.
func (q *quota) rival(host string) *holder {
	for _, p := range []*places{q.ofHost(host), &q.all} {
		if p.taken >= p.most {
			return p.lightest()
		}
	}
	return nil
}

// lightest returns the holder with the least weight. It sorts only once: newcomers are admitted heaviest
// first, so a later newcomer can never displace an earlier one.
func (p *places) lightest() *holder {
	if !p.sorted {
		slices.SortStableFunc(p.holders, func(a, b *holder) int { return cmp.Compare(a.Weight, b.Weight) })
		p.sorted = true
	}
	for p.holders[0].displaced {
		p.holders = p.holders[1:]
	}
	return p.holders[0]
}
