package budget

import (
	"time"

	"qpacer/rdma"
)

// A shaper's sending is measured over two lengths of time. A period is half a report interval, and each ends in a call of
// Judge. A glimpse is a fraction of a second, and serves to notice quickly that a shaper needs its share back.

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
	// peak is the highest rate in the last period that needed want. Without another such period, want lasts until keepUntil.
	peak      rdma.Kbps
	keepUntil time.Duration
	// nextWant is the most that it has needed since that period. It replaces want at keepUntil, and lasts until nextUntil.
	nextWant  rdma.Kbps
	nextUntil time.Duration

	// run is how long it has been sending without a pause.
	run time.Duration
	// steadyRate is its rate in the last period, or 0 if that was not steady.
	steadyRate rdma.Kbps
	// full is set if it filled its limit in the last period, and the limit has not risen since.
	full bool
	// reached is the last limit that it nearly filled for a glimpse or longer. It counts until reachedUntil.
	reached      rdma.Kbps
	reachedUntil time.Duration

	caution
}

// caution finds out when lending has slowed a shaper, and remembers it.
//
// A job whose steps are shorter than a glimpse looks steady, but a lower limit slows it without being filled. So each
// lowering is on trial. If the rate falls, the share is given back. If the rate then returns, the lowering was a mistake.
type caution struct {
	trial trialState
	// rateBefore is the rate from before the lowering that is on trial.
	rateBefore rdma.Kbps
	// mistakes counts the times that lending has slowed the shaper.
	mistakes uint8
	// waryUntil is the end of the time after a mistake, in which the shaper lends only if it sends nothing at all.
	waryUntil time.Duration
}

// trialState is how far the trial of a lowered limit has got.
type trialState uint8

const (
	noTrial trialState = iota
	// lowered is a shaper whose limit has fallen since the last period ended.
	lowered
	// givenBack is a shaper whose rate fell with its limit, and which wants its fair share again.
	givenBack
)

const (
	// maxTrialCost is how much sending time a trial may cost a shaper.
	maxTrialCost = 50 * time.Millisecond
	// maxDoublings is how often mistakes can double the time for which a shaper is wary.
	maxDoublings = 5
)

// Memory is how long a Demand remembers.
type Memory struct {
	// LongRun is the least sending after which a share is lent as soon as it is unused.
	LongRun time.Duration
	// Keep is how long a share is kept after a shorter burst.
	Keep time.Duration
}

// MemoryFor returns a LongRun of ten seconds and a Keep of ninety. Both are less in proportion where a host reports more
// often than every two seconds.
func MemoryFor(reportInterval time.Duration) Memory {
	unit := min(reportInterval, 2*time.Second)
	return Memory{LongRun: 5 * unit, Keep: 45 * unit}
}

// Wanting returns the demand of a shaper of which nothing is known but a guess at its want.
func Wanting(want rdma.Kbps) Demand { return Demand{want: want, steadyRate: want * 1000 / headroom} }

// Want is the shaper's demand, or Hungry, or Newcomer.
func (d *Demand) Want() rdma.Kbps { return d.want }

// Watched reports whether the shaper needs glimpses during a period. One that fills its limit does not.
func (d *Demand) Watched() bool { return !d.full }

// BurstsFill reports whether the shaper sends in bursts, and a limit is known to hold those back.
func (d *Demand) BurstsFill(limit rdma.Kbps) bool {
	sendsInBursts := d.run == 0 && d.want == Hungry
	return sendsInBursts && d.reached > 0 && nearlyFills(d.reached, limit)
}

// LimitChanged takes in a change of the limit in force. 0 is none. A lowering goes on trial if the shaper is steady
// and not hungry.
func (d *Demand) LimitChanged(from, to rdma.Kbps) {
	switch {
	case to > from:
		d.full = false
	case to < from && d.steadyRate != 0 && d.want != Hungry:
		d.trial = lowered
		d.rateBefore = d.steadyRate
	}
}

// Glimpse takes in what the shaper sent during a glimpse, and reports whether the want has risen.
func (d *Demand) Glimpse(now time.Duration, s Sending, memory Memory) (rose bool) {
	if d.want == Hungry {
		return false
	}

	if s.Waited > 0 || d.fillsGlimpse(s) {
		if d.trial == lowered && !s.fillsLimit() {
			d.noteMistake(now, memory)
		}
		d.trial = noTrial
		d.run = 0
		d.setWant(Hungry, min(s.Mean, s.Limit), now+memory.Keep)
		return true
	}

	// Under the pacer a shaper can send more than it wants out of what it has saved up. It would wait once that is spent.
	need := withHeadroom(s.Mean)
	if s.ShowsWaits && d.want != Newcomer && exceeds(need, d.want) {
		d.setWant(need, s.Mean, now+memory.Keep)
		return true
	}
	return false
}

// fillsGlimpse reports whether a glimpse shows the shaper at its limit. Nearly is enough, as a burst may have begun just
// after the glimpse did. That does not apply to a shaper that sends much anyway, or whose waits would show.
func (d *Demand) fillsGlimpse(s Sending) bool {
	if s.ShowsWaits || d.steadyRate >= s.Limit/2 {
		return s.fillsLimit()
	}
	return nearlyFills(s.Mean, s.Limit)
}

// nearlyFills reports whether a rate is 90% of a limit or more.
func nearlyFills(rate, limit rdma.Kbps) bool { return rate*10 >= limit*9 }

// Slowed takes in what the shaper has sent since its limit changed, and reports whether the want has risen. It ends a trial
// as soon as that has cost the shaper maxTrialCost.
func (d *Demand) Slowed(s Sending) (rose bool) {
	if !d.fellOnTrial(s) {
		return false
	}
	lostSeconds := s.Length.Seconds() * (1 - float64(s.Mean)/float64(d.rateBefore))
	if lostSeconds < maxTrialCost.Seconds() {
		return false
	}
	d.giveBack()
	return true
}

// fellOnTrial reports whether the rate has fallen since a lowering, in a shaper that has no other way to show harm.
func (d *Demand) fellOnTrial(s Sending) bool {
	harmWouldShow := s.ShowsWaits || s.fillsLimit()
	return d.trial == lowered && !harmWouldShow && exceeds(d.rateBefore, s.Mean)
}

// giveBack has the shaper want its whole fair share, to see whether its rate returns.
func (d *Demand) giveBack() {
	d.trial = givenBack
	d.setWant(Hungry, 0, 0)
}

// noteMistake makes the shaper wary, for twice as long as after its last mistake.
func (d *Demand) noteMistake(now time.Duration, memory Memory) {
	d.waryUntil = now + memory.Keep<<min(d.mistakes, maxDoublings)
	d.mistakes = min(d.mistakes+1, maxDoublings)
}

// Judge takes in what the shaper sent during a period.
func (d *Demand) Judge(now time.Duration, s Sending, memory Memory) {
	d.noteReached(now, s, memory)
	if d.fellOnTrial(s) && s.Mean > 0 {
		d.giveBack()
		return
	}
	d.endTrial(now, s, memory)

	// Two kinds of period tell nothing. One in which a long run ends looks like a burst, and one with no glimpses looks steady.
	endsRun := d.run >= memory.LongRun && !s.isSteady()
	unwatched := d.full && !s.fillsLimit()
	d.noteRun(s)
	if s.Mean > 0 && (endsRun || unwatched) {
		return
	}
	d.followNeed(now, s, memory)
}

// endTrial gives the verdict on a lowering, if one is on trial.
func (d *Demand) endTrial(now time.Duration, s Sending, memory Memory) {
	rateReturned := d.trial == givenBack && !exceeds(d.rateBefore, s.Mean)
	burstsWaited := d.trial == lowered && s.Waited > 0 && !s.fillsLimit()
	if rateReturned || burstsWaited {
		d.noteMistake(now, memory)
	}
	d.trial = noTrial
}

// followNeed raises the want to what a period needed, or lowers it if the rules on Demand allow that.
func (d *Demand) followNeed(now time.Duration, s Sending, memory Memory) {
	wary := now < d.waryUntil
	need := s.need()
	if wary && need > Idle {
		need = Hungry
	}
	until := now + memory.Keep
	if d.run >= memory.LongRun && !wary {
		until = now
	}

	needsNoLess := !exceeds(d.want, need)
	wantExpired := now >= d.keepUntil
	nextWantCounts := now < d.nextUntil && need < d.nextWant
	switch {
	case needsNoLess || d.showsWholeNeed(s, memory):
		d.setWant(need, s.highest(), until)
	case wantExpired && nextWantCounts:
		d.setWant(d.nextWant, d.peak, d.nextUntil)
	case wantExpired:
		d.setWant(need, s.highest(), until)
	case need >= d.nextWant:
		d.nextWant = need
		d.nextUntil = until
	}
}

func (d *Demand) noteReached(now time.Duration, s Sending, memory Memory) {
	switch {
	case nearlyFills(s.highest(), s.Limit):
		d.reached = s.Limit
		d.reachedUntil = now + memory.Keep
	case now >= d.reachedUntil:
		d.reached = 0
	}
}

// noteRun brings full, run and steadyRate up to date with a period.
func (d *Demand) noteRun(s Sending) {
	d.full = s.fillsLimit()
	if s.isSteady() {
		d.run += s.Length
		d.steadyRate = s.Mean
	} else {
		d.run = 0
		d.steadyRate = 0
	}
}

// showsWholeNeed reports whether a steady period shows all that the shaper needs. A trickle between bursts does not.
func (d *Demand) showsWholeNeed(s Sending, memory Memory) bool {
	asMuchAsBefore := !exceeds(d.peak, s.Mean)
	forLong := d.run >= memory.LongRun && s.Mean >= d.peak/10
	return s.isSteady() && (asMuchAsBefore || forLong)
}

// setWant makes a need the want, until some time. A need near the present want leaves that exactly as it is, so steady
// traffic causes no call to a device.
func (d *Demand) setWant(need, peak rdma.Kbps, until time.Duration) {
	if exceeds(need, d.want) || exceeds(d.want, need) || need == Hungry {
		d.want = need
	}
	d.peak = peak
	d.keepUntil = until
	d.nextWant = 0
	d.nextUntil = 0
}

// exceeds reports whether a is more than b by over 1%, which is more than measurements differ.
func exceeds(a, b rdma.Kbps) bool { return a*100 > b*101 }
