package plan

import (
	"slices"

	"qpacer/agent/core"
	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// device is a device that the change bears on.
type device struct {
	*fleet.Device
	host     *fleet.Host
	resolver *rules.DeviceResolver
	// resolveBefore is nil until it is needed.
	resolveBefore func(*stream.QPGroup) *rules.Resolution
}

// placedGroup is a group on one device. Like devices may share their groups.
type placedGroup struct {
	device *fleet.Device
	group  *stream.QPGroup
}

func (p *planner) addDevice(h *fleet.Host, d *fleet.Device) {
	if !d.Missing {
		p.devices = append(p.devices, &device{Device: d, host: h, resolver: p.resolverFor(d)})
	}
}

func (p *planner) resolverFor(d *fleet.Device) *rules.DeviceResolver { return p.will.resolverFor(d) }

// predict has the agent's own code say what becomes of one device's QPs.
func (p *planner) predict(d *device) {
	if !d.isLike(p.predicted) {
		p.forecast(d)
	}
	for i := range p.predictions {
		p.record(d, &p.predictions[i])
	}
}

// isLike reports whether the predictions for another device, which may be nil, hold for this one too.
func (d *device) isLike(other *device) bool {
	if other == nil || other.host != d.host || other.resolver != d.resolver {
		return false
	}
	return d.IsLike(other.Device, d.resolver)
}

// forecast replaces p.predictions and p.outlooks with those of a device.
func (p *planner) forecast(d *device) {
	p.premises = p.premises[:0]
	p.predictions = p.predictions[:0]
	p.predicted = d
	clear(p.outlooks)
	resolve := d.Resolving(d.resolver)
	for i := range d.Table.Groups {
		group := &d.Table.Groups[i]
		premise := core.Premise{Group: group, Resolution: resolve(group), Has: p.holding(&group.Shaper)}
		if o := p.outlookOf(d, i, premise.Resolution); o != (outlook{}) {
			premise.Allotment = o.allotment
			p.outlooks[group] = o
		}
		p.premises = append(p.premises, premise)
	}
	keep := func(prediction core.Prediction) { p.predictions = append(p.predictions, prediction) }
	p.forecaster.Forecast(&d.Description, p.premises, p.concerns, keep)
}

// bearsOn reports whether a plan for the policy looks at the device. A tenant's looks only where the tenant
// has QPs, so that it tells nothing of the rest of the fleet.
func bearsOn(p *rules.Policy, d *fleet.Device) bool {
	return p.Selects(&d.Target) && (p.Tenant == "" || d.QPsOf(p.Tenant) > 0)
}

// holding rebuilds what the agent knows of a QP. Reports leave bursts out, so those are the policy's.
func (p *planner) holding(shaper *policy.Shaper) rules.Holding {
	has := rules.Holding{Application: rdma.Limit{RateKbps: uint32(shaper.ApplicationKbps)}}
	if shaper.AppliedKbps == 0 {
		return has
	}
	has.Limit.RateKbps = uint32(shaper.AppliedKbps)
	has.Policy = shaper.AppliedPolicy
	has.Lifted = has.Policy == "" && shaper.ApplicationKbps == 0
	if applied := p.before.Policy(has.Policy); applied != nil {
		has.Limit.MaxBurstBytes = applied.MaxBurstBytes
		has.Limit.TypicalPacketBytes = applied.TypicalPacketBytes
	}
	return has
}

// concerns reports whether a policy of the change matches the QPs, or did.
func (p *planner) concerns(premise *core.Premise) bool {
	named := func(v rules.Verdict) bool { return p.concerned[v.Policy.Name] }
	r := premise.Resolution
	if slices.ContainsFunc(r.Caps, named) || slices.ContainsFunc(r.TenantCaps, named) || slices.ContainsFunc(r.Budgets, named) {
		return true
	}
	for standing := range premise.Group.Standings {
		if p.concerned[standing.Policy] {
			return true
		}
	}
	return p.concerned[premise.Group.Shaper.AppliedPolicy]
}

// awaitsHost reports whether the device's host lacks a policy, and cannot be sent it now.
func (d *device) awaitsHost(p *rules.Policy) bool {
	h := d.host
	cannotBeSent := !h.Connected() || h.Withheld() || h.Unplaced()
	return d.Source.HasAgent() && cannotBeSent && !h.Confirmed(p)
}

// record adds one prediction to the plan. The QPs of a device with no agent are shown in groups, and counted nowhere else.
func (p *planner) record(d *device, f *core.Prediction) {
	expected := stream.QPGroup{Class: f.Group.Class, Shaper: f.Shaper, Others: f.Others}
	for standing := range expected.Standings {
		s := p.subjects[standing.Policy]
		if s == nil {
			continue
		}
		s.matchedOn = d.Device
		if d.awaitsHost(s.Policy) && !standing.Status.Refused() {
			standing.Outcome = fleet.Unconfirmed(standing.Outcome)
		}
		p.groups.add(s.Policy, d.Device, resultOf(p.after, &expected, standing), f.QPs)
		if d.Source.HasAgent() {
			s.count(f, standing)
		}
	}

	if d.Source.HasAgent() {
		o := p.outlooks[f.Group]
		p.recordChange(d, f, o)
		p.noteTraffic(d, f, o)
	}
}

// count adds the QPs of a prediction to the subject's sums.
func (s *subject) count(f *core.Prediction, standing policy.Standing) {
	s.matched = true
	s.qps.Count(standing.Outcome, f.QPs)
	if isHeldInSoftware(f, standing) {
		s.inSoftware += f.QPs
	}
	if s.tightened != nil && standing.Status.Refused() && escapedAlready(f.Group, standing) {
		s.excused += f.QPs
	}
}

// isHeldInSoftware reports whether the pacer is to hold some QPs to a policy, now or once they can send.
func isHeldInSoftware(f *core.Prediction, standing policy.Standing) bool {
	holds := standing.Status == policy.Enforced || standing.Status == policy.Pending
	return holds && f.Resolution.Traits.Mechanism == policy.Software
}

// countChange counts some QPs as lowered, raised or lifted, if they are.
func (p *planner) countChange(d *device, f *core.Prediction, o outlook) {
	limited := func(s rules.Setting) bool { return s.Limit.RateKbps != 0 && !s.Lifted }
	limits := o.compare(f)
	switch {
	case limited(f.Has.Setting) && !limited(f.Will):
		p.changes.Lifted += f.QPs
	case !limited(f.Will) || limits.allBusy && limits.same():
	case !limited(f.Has.Setting) || limits.after < limits.before:
		p.changes.Lowered += f.QPs
		if o.keepsShare {
			p.changes.LoweredByLoad += f.QPs
		}
	case limits.after > limits.before:
		p.changes.Raised += f.QPs
		if reached(d.host, d.Device) {
			for _, v := range f.Resolution.Drawn {
				p.raising[v.Policy.Name] = v.Policy.Terms
			}
		}
	}
}

// recordChange counts a prediction's QPs among the plan's changes, and for its warnings.
func (p *planner) recordChange(d *device, f *core.Prediction, o outlook) {
	p.countChange(d, f, o)
	if f.Group.Receivers && p.subjects[f.Will.Policy] != nil {
		p.receivers += f.QPs
	}

	// Some devices lift a limit only by setting their maximum, which still slows a QP if the link is faster.
	caps := &d.Description.Capabilities
	maxIsBelowLink := caps.LinkKbps != nil && caps.RateLimit != nil && caps.RateLimit.MaxKbps < *caps.LinkKbps
	if f.Resolution.Traits.LiftsToMax && maxIsBelowLink {
		if f.Will.Lifted && !f.Has.Lifted {
			p.leftAtMax += f.QPs
		} else if f.Has.Limit.RateKbps == 0 && f.Will.Limit.RateKbps != 0 {
			p.unliftable += f.QPs
		}
	}
}
