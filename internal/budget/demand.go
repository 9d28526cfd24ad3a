package budget

import (
	"time"

	"qpacer/rdma"
)

// Idle is the want of a shaper that sends nothing.
const Idle rdma.Kbps = 1

// Demand is what a shaper needs while it is sending, which is not its mean. What it does not want of its fair share
// is lent to others, and takes up to half a second to get back. So a want rises at once, and falls only where the
// shaper is not merely between two bursts:
//
//   - after a run of sending so long that half a second is cheap beside it
//   - when it sends as steadily and as much as before, and only its limit has risen
//   - when it has needed no more for a long time
//
// The zero Demand is a Newcomer's. Times are on any clock that does not step.
type Demand struct {
	want rdma.Kbps
	// level is the highest rate of the period that last needed want, and keepUntil when that stops counting.
	level     rdma.Kbps
	keepUntil time.Duration
	// lesser is the most that it has needed since, and counts until lesserUntil.
	lesser      rdma.Kbps
	lesserUntil time.Duration
	// run is how long it has been sending without a pause, and steadyAt its last period's rate if that was steady.
	run      time.Duration
	steadyAt rdma.Kbps
	// full is set if it filled its last period, and its limit has not risen since.
	full bool
	// reached is the last limit that it all but filled for a glimpse or longer, and counts until reachedUntil.
	reached      rdma.Kbps
	reachedUntil time.Duration
	caution
}

// caution finds out when lending has gone wrong, and remembers it.
//
// A job whose steps are shorter than a glimpse looks steady, but a lower limit slows it without being filled. So
// each lowering is on trial. If the rate falls, the share is given back, and if the rate then returns, lending did it.
type caution struct {
	trial trial
	// before is the rate from before the lowering that is on trial.
	before rdma.Kbps
	// mistakes counts the times that lending has gone wrong. Until waryUntil, only silence lends anything.
	mistakes  uint8
	waryUntil time.Duration
}

type trial uint8

const (
	noTrial trial = iota
	// lowered: the limit has fallen since the last judgement.
	lowered
	// givenBack: the rate fell with it, and the shaper wants its fair share again.
	givenBack
)

const (
	trialCost = 50 * time.Millisecond
	// maxDoublings bounds how wary mistakes can make a shaper.
	maxDoublings = 5
)

// Memory is how long a Demand remembers.
type Memory struct {
	// LongRun is the least sending after which a share is lent as soon as it is unused.
	LongRun time.Duration
	// Keep is how long a share is kept after a shorter burst.
	Keep time.Duration
}

// MemoryFor is ten and ninety seconds, or less in proportion where a host reports more often than every two.
func MemoryFor(reportInterval time.Duration) Memory {
	unit := min(reportInterval, 2*time.Second)
	return Memory{LongRun: 5 * unit, Keep: 45 * unit}
}

// Wanting returns the demand of a shaper of which nothing is known but a guess at its want.
func Wanting(want rdma.Kbps) Demand { return Demand{want: want, steadyAt: want * 1000 / headroom} }

// Want is the shaper's demand, or Hungry, or Newcomer.
func (d *Demand) Want() rdma.Kbps { return d.want }

// Watched reports whether the shaper needs glimpses between judgements. One that fills its limit does not.
func (d *Demand) Watched() bool { return !d.full }

// BurstsFill reports whether the shaper sends in bursts, and a limit is known to hold those back.
func (d *Demand) BurstsFill(limit rdma.Kbps) bool {
	return d.run == 0 && d.want == Hungry && d.reached > 0 && nearly(d.reached, limit)
}

// LimitChanged takes in a change of the limit in force. 0 is none.
func (d *Demand) LimitChanged(from, to rdma.Kbps) {
	switch {
	case to > from:
		d.full = false
	case to < from && d.steadyAt != 0 && d.want != Hungry:
		d.trial = lowered
		d.before = d.steadyAt
	}
}

// Glimpse takes in a fraction of a second, and reports whether the want has risen.
func (d *Demand) Glimpse(now time.Duration, s Sending, memory Memory) (rose bool) {
	switch {
	case d.want == Hungry:
		return false
	case s.Waited > 0 || d.fillsGlimpse(s):
		if d.trial == lowered && !s.fillsLimit() {
			d.regret(now, memory)
		}
		d.trial = noTrial
		d.run = 0
		d.keep(Hungry, min(s.Mean, s.Limit), now+memory.Keep)
		return true
	case s.ShowsWaits && d.want != Newcomer && exceeds(withHeadroom(s.Mean), d.want):
		// It is living on what it had saved up, and would wait once that is spent.
		d.keep(withHeadroom(s.Mean), s.Mean, now+memory.Keep)
		return true
	}
	return false
}

// fillsGlimpse allows for a burst that began just after the glimpse did, unless the shaper sends that much anyway.
func (d *Demand) fillsGlimpse(s Sending) bool {
	if s.ShowsWaits || d.steadyAt >= s.Limit/2 {
		return s.fillsLimit()
	}
	return nearly(s.Mean, s.Limit)
}

func nearly(rate, limit rdma.Kbps) bool { return rate*10 >= limit*9 }

// Slowed takes in the time since the limit changed, and reports whether the want has risen. It ends a trial as soon
// as that has cost the shaper trialCost.
func (d *Demand) Slowed(s Sending) (rose bool) {
	if !d.fell(s) {
		return false
	}
	lost := s.Length.Seconds() * (1 - float64(s.Mean)/float64(d.before))
	if lost < trialCost.Seconds() {
		return false
	}
	d.giveBack()
	return true
}

// fell reports whether the rate has fallen during a trial, in a shaper that has no other way to show harm.
func (d *Demand) fell(s Sending) bool {
	return d.trial == lowered && !s.ShowsWaits && !s.fillsLimit() && exceeds(d.before, s.Mean)
}

func (d *Demand) giveBack() {
	d.trial = givenBack
	d.keep(Hungry, 0, 0)
}

func (d *Demand) regret(now time.Duration, memory Memory) {
	d.waryUntil = now + memory.Keep<<min(d.mistakes, maxDoublings)
	d.mistakes = min(d.mistakes+1, maxDoublings)
}

// Judge takes in a period, of which there are two in a report interval.
func (d *Demand) Judge(now time.Duration, s Sending, memory Memory) {
	d.noteReached(now, s, memory)
	if d.fell(s) && s.Mean > 0 {
		d.giveBack()
		return
	}
	returned := d.trial == givenBack && !exceeds(d.before, s.Mean)
	if returned || d.trial == lowered && s.Waited > 0 && !s.fillsLimit() {
		d.regret(now, memory)
	}
	d.trial = noTrial

	// A period in which a long run ends looks like a burst, and one that nobody watched looks steady. Neither tells anything.
	endsRun := d.run >= memory.LongRun && !s.isSteady()
	unwatched := d.full && !s.fillsLimit()
	d.follow(s)
	if s.Mean > 0 && (endsRun || unwatched) {
		return
	}

	wary := now < d.waryUntil
	need := s.need()
	if wary && need > Idle {
		need = Hungry
	}
	until := now + memory.Keep
	if d.run >= memory.LongRun && !wary {
		until = now
	}
	switch {
	case !exceeds(d.want, need):
		d.keep(need, s.highest(), until)
	case d.settledFor(s, memory):
		d.keep(need, s.highest(), until)
	case now >= d.keepUntil && (now >= d.lesserUntil || need >= d.lesser):
		d.keep(need, s.highest(), until)
	case now >= d.keepUntil:
		d.keep(d.lesser, d.level, d.lesserUntil)
	case need >= d.lesser:
		d.lesser = need
		d.lesserUntil = until
	}
}

func (d *Demand) noteReached(now time.Duration, s Sending, memory Memory) {
	switch {
	case nearly(s.highest(), s.Limit):
		d.reached = s.Limit
		d.reachedUntil = now + memory.Keep
	case now >= d.reachedUntil:
		d.reached = 0
	}
}

func (d *Demand) follow(s Sending) {
	d.full = s.fillsLimit()
	if s.isSteady() {
		d.run += s.Length
		d.steadyAt = s.Mean
	} else {
		d.run = 0
		d.steadyAt = 0
	}
}

// settledFor reports whether a steady period shows all that the shaper needs. A trickle between bursts does not.
func (d *Demand) settledFor(s Sending, memory Memory) bool {
	asMuchAsBefore := !exceeds(d.level, s.Mean)
	forLong := d.run >= memory.LongRun && s.Mean >= d.level/10
	return s.isSteady() && (asMuchAsBefore || forLong)
}

// keep makes a need the want. One that is near the present want leaves it exactly, so steady traffic causes no modify.
func (d *Demand) keep(need, level rdma.Kbps, until time.Duration) {
	if exceeds(need, d.want) || exceeds(d.want, need) || need == Hungry {
		d.want = need
	}
	d.level = level
	d.keepUntil = until
	d.lesser = 0
	d.lesserUntil = 0
}

// exceeds reports whether a is more than b by more than measurements differ.
func exceeds(a, b rdma.Kbps) bool { return a*100 > b*101 }
