package core

import (
	"time"

	"qpacer/internal/budget"
	"qpacer/rdma"
)

// gauge turns readings of a shaper's counts into the spans that its demand is judged by.
type gauge struct {
	// bytes and waited are running totals.
	bytes  uint64
	waited time.Duration
	// limit is the one in force, or 0. lowest is the tightest of the report interval, or 0 if it had none for a part.
	limit, lowest rdma.Kbps
	// showsWaits is set where waited has every delay that the limit causes.
	showsWaits bool
	// peak is the rate of the busiest glimpse since the last judgement.
	peak rdma.Kbps
	// The spans that are open began at these points. glimpsed is the last reading. marked is when the present limit began,
	// or the last judgement if that is later, since traffic under an earlier limit would hide whether this limit holds the
	// shaper back.
	glimpsed, marked, intervalBegan point
	demand                          budget.Demand
}

// point is a gauge's totals at a time. The zero point is none.
type point struct {
	bytes      uint64
	waited, at time.Duration
}

func (p point) isSet() bool { return p.at != 0 }

func (g *gauge) pointAt(at time.Duration) point { return point{g.bytes, g.waited, max(at, 1)} }

func (g *gauge) since(from point, now time.Duration) budget.Sending {
	length := now - from.at
	return budget.Sending{
		Length: length, Limit: g.limit, Mean: kbps(g.bytes-from.bytes, length), Peak: g.peak,
		Waited: g.waited - from.waited, ShowsWaits: g.showsWaits,
	}
}

func (g *gauge) limitChanged(to rdma.Kbps) {
	g.demand.LimitChanged(g.limit, to)
	g.limit = to
	g.lowest = min(g.lowest, to)
	g.marked = point{}
}

// restart forgets the spans that are open, as when counts have started again.
func (g *gauge) restart() {
	g.glimpsed = point{}
	g.marked = point{}
	g.lowest = 0
}

// glimpse takes in the time since the last reading, and reports whether the want has risen. What the shaper sent
// before then counts no longer.
func (g *gauge) glimpse(read Moment, memory budget.Memory) (rose bool) {
	// From the earliest that one reading can have been to the latest for the next, so that no rate comes out too high.
	last := g.glimpsed
	tooSoon := last.isSet() && read.After-last.at < budget.GlimpseEvery/2
	if tooSoon && g.waited == last.waited {
		return false
	}
	g.glimpsed = g.pointAt(read.Before)
	if !last.isSet() || g.limit == 0 {
		return false
	}
	sending := g.since(last, read.After)
	g.peak = max(g.peak, sending.Mean)
	rose = g.demand.Glimpse(read.After, sending, memory)
	if !rose && g.marked.isSet() && !read.Vague {
		rose = g.demand.Slowed(g.since(g.marked, read.middle()))
	}
	if rose && g.demand.Want() == budget.Hungry {
		g.marked = point{}
		g.lowest = 0
	}
	return rose
}

func (g *gauge) mark(read Moment) {
	if !read.Vague {
		g.marked = g.pointAt(read.middle())
	}
}

// judge works out the want from what was sent since the mark, and reports whether that was long enough ago.
func (g *gauge) judge(read Moment, interval time.Duration) bool {
	longEnough := g.marked.isSet() && read.middle()-g.marked.at >= interval/5
	if read.Vague || g.limit == 0 || !longEnough {
		return false
	}
	g.conclude(g.since(g.marked, read.middle()), read, interval)
	g.mark(read)
	return true
}

// endInterval judges the shaper by the whole interval if its limit keeps changing, as it does under churn.
func (g *gauge) endInterval(read Moment, interval time.Duration) {
	judged := g.judge(read, interval)
	wasTighter := g.lowest != 0 && g.lowest != g.limit
	if !judged && !read.Vague && wasTighter {
		sending := g.since(g.intervalBegan, read.middle())
		sending.Limit = g.lowest
		g.conclude(sending, read, interval)
	}
	g.lowest = g.limit
	g.intervalBegan = g.pointAt(read.middle())
}

func (g *gauge) conclude(sending budget.Sending, read Moment, interval time.Duration) {
	g.demand.Judge(read.After, sending, budget.MemoryFor(interval))
	g.peak = 0
}
