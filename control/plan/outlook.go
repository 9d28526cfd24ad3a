package plan

import (
	"maps"
	"slices"

	"qpacer/agent/core"
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// A share follows demand, so the limit that a QP has now says little of what a change does to it. A plan compares
// like with like: what the QP would get if all QPs were busy, before the change and after it.

// outlook is what a change means for a group of QPs that draws on budgets, or did.
type outlook struct {
	// allotment is what each QP is taken to get of its budgets.
	allotment budget.Allotment
	// was and will are each QP's limit before and after the change, if all QPs were busy. Either is 0 where the limit
	// is not a share of a budget, or was not worked out.
	was, will rdma.Kbps
	// keepsShare is set where its budgets stay as they are, and only a lower cap can change its limit.
	keepsShare bool
}

// alike reports whether two shares are equal but for rounding.
func alike(a, b rdma.Kbps) bool { return max(a, b)-min(a, b) <= max(a, b)/1000 }

// outlookOf returns the outlook of the device's group at index i. r is that group's resolution after the change.
func (p *planner) outlookOf(d *device, i int, r *rules.Resolution) (o outlook) {
	group := &d.Table.Groups[i]
	shaper := &group.Shaper
	if len(r.Drawn)+len(shaper.Budgets) == 0 {
		return o
	}
	// Outside a rate table, the size of one QP's share makes no difference to the others on its device.
	shareMatters := p.concerns(group, r) || r.Traits.Slots == rules.TableEntries
	if !shareMatters || !r.Traits.Active(group.State) {
		return outlook{allotment: r.Idle()}
	}

	old := p.resolutionBefore(d, group)
	// Of a host that has yet to catch up with the budgets, only a forecast can tell how those will fare.
	caughtUp := old != nil && drawsAsReported(old, shaper)
	if caughtUp || old != nil && !p.reportsOnBudgetOf(r) {
		if kept, keeps := p.keptShare(d, shaper, old, r); keeps {
			return outlook{allotment: kept, keepsShare: true}
		}
	}

	among := reachedDevices
	if !reached(d.host, d.Device) {
		among = allDevices
	}
	if caughtUp {
		before := p.forecastOf(p.was, among).groups[p.was.view(d.Device)]
		o.was = rdma.Kbps(before[i].allotment().Share)
	}

	if len(r.Drawn) == 0 {
		return o
	}
	o.allotment = p.forecastOf(p.will, among).groups[d.Device][i].allotment()
	o.will = rdma.Kbps(o.allotment.Share)
	// Where the change does not move the share, the QPs keep the limit that demand has given them.
	fits := o.allotment.TooSmall == 0 && o.allotment.Ungranted == 0
	if fits && alike(o.was, o.will) {
		o.allotment.Share = uint32(min(shaper.AppliedKbps, r.Ceiling))
	}
	return o
}

// resolutionBefore returns a group's resolution before the change. It returns nil if the group has no limit, or had
// no share of a budget under the policies of that time.
func (p *planner) resolutionBefore(d *device, group *stream.QPGroup) *rules.Resolution {
	if group.Shaper.AppliedKbps == 0 {
		return nil
	}
	if d.resolveBefore == nil {
		earlier := p.was.view(d.Device)
		d.resolveBefore = earlier.Resolving(p.was.resolverFor(earlier))
	}
	old := d.resolveBefore(group)
	if len(old.Drawn) == 0 || !old.Traits.Active(group.State) {
		return nil
	}
	return old
}

func drawsAsReported(r *rules.Resolution, shaper *policy.Shaper) bool {
	return slices.EqualFunc(r.Drawn, shaper.Budgets, func(v *rules.Verdict, name string) bool { return v.Policy.Name == name })
}

// reportsOnBudgetOf reports whether one of the budgets that some QPs draw on is among the plan's subjects.
func (p *planner) reportsOnBudgetOf(r *rules.Resolution) bool {
	return slices.ContainsFunc(r.Drawn, func(v *rules.Verdict) bool { return p.subjects[v.Policy.Name] != nil })
}

// keptShare lets an emergency cap be planned without the costly forecasts. Where a QP's budgets stay as they are
// and its cap does not rise, the QP keeps what it has, as far as the cap allows.
func (p *planner) keptShare(d *device, shaper *policy.Shaper, old, r *rules.Resolution) (kept budget.Allotment, keeps bool) {
	if shaper.Status != policy.Enforced || r.Ceiling > old.Ceiling {
		return kept, false
	}

	sameTerms := func(a, b *rules.Verdict) bool { return sharesAlike(a.Policy.Terms, b.Policy.Terms) }
	if !slices.EqualFunc(old.Drawn, r.Drawn, sameTerms) {
		return kept, false
	}

	if earlier := p.was.view(d.Device); earlier != d.Device {
		samePlace := func(a, b budget.Draw) bool { return a.Value == b.Value && a.Sharer == b.Sharer }
		if !slices.EqualFunc(old.Route(&earlier.Target).Draws, r.Route(&d.Target).Draws, samePlace) {
			return kept, false
		}
	}

	// binding is the budget that holds the QP back, as an index into its budgets.
	placeOf := func(name string) int {
		return slices.IndexFunc(r.Drawn, func(v *rules.Verdict) bool { return v.Policy.Name == name })
	}
	binding := placeOf(shaper.AppliedPolicy)
	if binding < 0 { // a cap is lower than the share
		binding = max(placeOf(shaper.Budget), 0)
	}
	return budget.Allotment{Share: uint32(min(shaper.AppliedKbps, r.Ceiling)), Binding: uint8(binding)}, true
}

// sharesAlike reports whether two revisions of a budget differ in nothing that moves a share.
func sharesAlike(a, b *budget.Terms) bool {
	if a == b {
		return true
	}
	samePools := a.Name == b.Name && a.Shape == b.Shape
	return samePools && a.Rate == b.Rate && maps.Equal(a.Entitlements, b.Entitlements)
}

// comparison is the limit of some QPs before a change, and after it.
type comparison struct {
	before, after rdma.Kbps
	// allBusy is set where shares stand for what they would be if all QPs were busy.
	allBusy bool
}

// compare returns the two limits by which a prediction counts as lowered, raised or neither.
func (o outlook) compare(prediction *core.Prediction) comparison {
	gets := prediction.Will.Limit.Rate()
	switch {
	case o.was != 0 && o.will == 0 && !prediction.Will.Lifted:
		return comparison{before: o.was, after: gets, allBusy: true}
	case o.was != 0 && o.will != 0 && gets == rdma.Kbps(o.allotment.Share): // otherwise the device would not take the share
		return comparison{before: o.was, after: o.will, allBusy: true}
	}
	return comparison{before: prediction.Has.Limit.Rate(), after: gets}
}

// same reports whether the change leaves the limit as it is. Shares may differ by rounding.
func (c comparison) same() bool {
	if c.allBusy {
		return alike(c.before, c.after)
	}
	return c.before == c.after
}
