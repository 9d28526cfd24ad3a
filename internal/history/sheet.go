package history

import "math"

// maxGapSteps bounds the steps that one gap is spread over. A longer one goes into those of a wider tier.
const maxGapSteps = 180

// Sheet gathers many hosts' uses, and adds them to the stored steps.
type Sheet struct {
	now, retention Millis
	// measured has steps of ten seconds, for the uses that are not gaps.
	measured map[Key]*Step
	// gaps has the other uses, under the tier that each was spread over. Only GapBytes, Held and Estimated are set.
	gaps [Tiers]map[Key]*Sum
}

// NewSheet returns an empty sheet.
func NewSheet(now, retention Millis) *Sheet {
	s := &Sheet{now: now, retention: retention, measured: map[Key]*Step{}}
	for tier := range Tiers {
		s.gaps[tier] = map[Key]*Sum{}
	}
	return s
}

// entry returns a map's value for a key, and first adds a zero value if there is none.
func entry[K comparable, V any](m map[K]*V, key K) *V {
	value := m[key]
	if value == nil {
		value = new(V)
		m[key] = value
	}
	return value
}

// bytesIn is a use's even share of a span. The shares of adjoining spans add up to the whole.
func (u *Use) bytesIn(span Span) float64 {
	until := func(t Millis) float64 {
		passed := Span{u.Measured.From, t}.within(u.Measured).length()
		fraction := float64(passed) / float64(u.Measured.length())
		return math.Round(float64(u.Bytes) * fraction)
	}
	return until(span.To) - until(span.From)
}

// Steps is about the most steps that the use is spread over.
func (u *Use) Steps() int { return 1 + int(min(u.Measured.length()/TenSeconds.Width(), maxGapSteps)) }

// Enter spreads a use over a series' steps.
func (s *Sheet) Enter(series SeriesID, use *Use) {
	all := Span{min(use.Measured.From, use.Capped.From, use.Held.From), max(use.Measured.To, use.Capped.To, use.Held.To)}
	all.From = max(all.From, FiveMinutes.Oldest(s.now, s.retention))

	tier := TenSeconds
	for use.Gap && tier < Daily && all.length() > maxGapSteps*tier.Width() {
		tier++
	}

	for start := all.From.Floor(tier.Width()); start < all.To; start += tier.Width() {
		step := Span{start, start + tier.Width()}.within(all)
		held := use.Held.within(step).length()
		switch {
		case use.Measured.within(step).length() == 0 && held == 0:
			// The use has nothing in this step.
		case use.Gap:
			// The narrower tiers get it all in the first of their steps that the gap touches.
			sum := entry(s.gaps[tier], Key{step.From.Floor(TenSeconds.Width()), series})
			sum.GapBytes += use.bytesIn(step)
			sum.Held = max(sum.Held, held)
			sum.Estimated = sum.Estimated || use.Estimated
		default:
			part := use.in(start, step)
			entry(s.measured, Key{start, series}).overlay(&part)
		}
	}
}

// in returns the part of the use that lies in a span, as the step that begins at start.
func (u *Use) in(start Millis, span Span) (step Step) {
	for i, stint := range [...]Span{u.Measured, u.Capped, u.Held} {
		if part := stint.within(span); part.length() > 0 {
			*step.times()[i] = part.length()
			step.Extents[i] = Extent{int16(part.From - start), int16(part.To - start)}
		}
	}
	step.TxBytes = u.bytesIn(span)
	step.AllowedBits = float64(u.LimitKbps) * float64(step.Capped)
	step.Estimated = u.Estimated
	if u.OutsideBytes > 0 {
		step.OutsideBytes = math.Round(step.TxBytes * float64(u.OutsideBytes) / float64(u.Bytes))
	}
	return step
}

// Steps holds some steps of each tier.
type Steps [Tiers]map[Key]*Step

// in returns the key of the step of a tier that holds this one.
func (k Key) in(tier Tier) Key { return Key{k.Start.Floor(tier.Width()), k.Series} }

// Touched returns the steps that the sheet will change, empty. Fill in those that are stored, and Post to them.
func (s *Sheet) Touched() (steps Steps) {
	for tier := range Tiers {
		steps[tier] = map[Key]*Step{}
	}

	touch := func(key Key) {
		for tier := range Tiers {
			if key.Start >= tier.Oldest(s.now, s.retention) {
				entry(steps[tier], key.in(tier))
			}
		}
	}

	for key := range s.measured {
		touch(key)
	}
	for _, gaps := range s.gaps {
		for key := range gaps {
			touch(key)
		}
	}
	return steps
}

// Post adds the sheet to the steps, and returns what each series has gained.
func (s *Sheet) Post(steps Steps) map[SeriesID]*Sum {
	gains := map[SeriesID]*Sum{}
	// add puts a gain into the steps of one tier and of all wider ones.
	add := func(from Tier, key Key, gain Sum) {
		entry(gains, key.Series).Add(gain)
		for tier := from; tier < Tiers; tier++ {
			if step := steps[tier][key.in(tier)]; step != nil {
				step.Add(gain)
			}
		}
	}

	for key, added := range s.measured {
		gain := added.Sum
		if step := steps[TenSeconds][key]; step != nil {
			// Hosts that were active together count their time once, so the wider tiers gain only what this step has.
			before := step.Sum
			step.overlay(added)
			gain.Measured = step.Measured - before.Measured
			gain.Capped = step.Capped - before.Capped
			gain.Held = step.Held - before.Held
			gain.PeakBytes = step.PeakBytes
		}
		add(FiveMinutes, key, gain)
	}

	for tier, gaps := range s.gaps {
		for key, added := range gaps {
			gain := *added
			// Other hosts may have been held at the same time.
			if step := steps[tier][key.in(Tier(tier))]; step != nil {
				gain.Held = max(gain.Held-step.Held, 0)
			}
			add(TenSeconds, key, gain)
		}
	}
	return gains
}
