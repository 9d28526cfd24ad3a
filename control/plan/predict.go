package plan

import (
	"qpacer/agent/core"
	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// device is a device that the change touches, or that must be judged on its own under some subject.
type device struct {
	*fleet.Device
	host    *fleet.Host
	kind    *kind
	touched bool
	// resolver has all the policies after the change. It is nil until the device is predicted.
	resolver *rules.DeviceResolver
	// resolveBefore resolves a group under the policies before the change. It is nil until it is needed.
	resolveBefore func(*stream.QPGroup) *rules.Resolution
}

// placedGroup is a group on one device. Like devices may share their groups.
type placedGroup struct {
	device *fleet.Device
	group  *stream.QPGroup
}

// predict has the agent's own code say what becomes of one device's QPs.
func (p *planner) predict(d *device) {
	d.resolver = p.will.resolverFor(d.Device)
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
		o := p.outlookOf(d, i, premise.Resolution)
		if o != (outlook{}) {
			premise.Allotment = o.allotment
			p.outlooks[group] = o
		}
		p.premises = append(p.premises, premise)
	}

	keep := func(prediction core.Prediction) { p.predictions = append(p.predictions, prediction) }
	concerned := func(premise *core.Premise) bool { return p.concerns(premise.Group, premise.Resolution) }
	p.forecaster.Forecast(&d.Description, p.premises, concerned, keep)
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

// awaitsHost reports whether the device's host lacks a policy, and cannot be sent it now.
func (d *device) awaitsHost(p *rules.Policy) bool {
	h := d.host
	cannotBeSent := !h.Connected() || h.Withheld() || h.Unplaced()
	return d.Source.HasAgent() && cannotBeSent && !h.Confirmed(p)
}

// record adds one prediction to the plan. The QPs of a device with no agent are shown in groups, and counted nowhere else.
func (p *planner) record(d *device, prediction *core.Prediction) {
	expected := stream.QPGroup{Class: prediction.Group.Class, Shaper: prediction.Shaper, Others: prediction.Others}
	for standing := range expected.Standings {
		s := p.subjects[standing.Policy]
		if s == nil {
			continue
		}
		s.matchedOn = d.Device
		if d.awaitsHost(s.Policy) && !standing.Status.Refused() {
			standing.Outcome = fleet.Unconfirmed(standing.Outcome)
		}
		p.groups.add(s.Policy, d.Device, resultOf(p.after, &expected, standing), prediction.QPs)
		if d.Source.HasAgent() {
			s.count(prediction, standing)
		}
	}

	if d.Source.HasAgent() {
		o := p.outlooks[prediction.Group]
		p.recordChange(d, prediction, o)
		p.noteTraffic(d, prediction, o)
	}
}

// count adds the QPs of a prediction to the subject's sums.
func (s *subject) count(prediction *core.Prediction, standing policy.Standing) {
	s.matched = true
	s.qps.Count(standing.Outcome, prediction.QPs)
	if isHeldInSoftware(prediction, standing) {
		s.inSoftware += prediction.QPs
	}
	if s.tightened != nil && standing.Status.Refused() && escapedAlready(prediction.Group, standing) {
		s.escaping += prediction.QPs
	}
}

// isHeldInSoftware reports whether the pacer is to hold some QPs to a policy, now or once they can send.
func isHeldInSoftware(prediction *core.Prediction, standing policy.Standing) bool {
	holds := standing.Status == policy.Enforced || standing.Status == policy.Pending
	return holds && prediction.Resolution.Traits.Mechanism == policy.Software
}

// countChange counts some QPs as lowered, raised or lifted, if they are.
func (p *planner) countChange(d *device, prediction *core.Prediction, o outlook) {
	limited := func(s rules.Setting) bool { return s.Limit.RateKbps != 0 && !s.Lifted }
	hasLimit := limited(prediction.Has.Setting)
	getsLimit := limited(prediction.Will)
	limits := o.compare(prediction)
	switch {
	case hasLimit && !getsLimit:
		p.changes.Lifted += prediction.QPs
	case !getsLimit:
		// The QPs have no limit, before or after.
	case limits.allBusy && limits.same():
		// Only the present load can move their share, which Draft.Complete works out.
	case !hasLimit || limits.after < limits.before:
		p.changes.Lowered += prediction.QPs
		if o.keepsShare {
			p.changes.LoweredByLoad += prediction.QPs
		}
	case limits.after > limits.before:
		p.changes.Raised += prediction.QPs
		if reached(d.host, d.Device) {
			for _, v := range prediction.Resolution.Drawn {
				p.raising[v.Policy.Name] = v.Policy.Terms
			}
		}
	}
}

// recordChange counts a prediction's QPs among the plan's changes, and for its warnings.
func (p *planner) recordChange(d *device, prediction *core.Prediction, o outlook) {
	p.countChange(d, prediction, o)
	if prediction.Group.Receivers && p.subjects[prediction.Will.Policy] != nil {
		p.receivers += prediction.QPs
	}

	// Some devices lift a limit only by setting their maximum, which still slows a QP if the link is faster.
	caps := &d.Description.Capabilities
	maxIsBelowLink := caps.LinkKbps != nil && caps.RateLimit != nil && caps.RateLimit.MaxKbps < *caps.LinkKbps
	if prediction.Resolution.Traits.LiftsToMax && maxIsBelowLink {
		if prediction.Will.Lifted && !prediction.Has.Lifted {
			p.leftAtMax += prediction.QPs
		} else if prediction.Has.Limit.RateKbps == 0 && prediction.Will.Limit.RateKbps != 0 {
			p.unliftable += prediction.QPs
		}
	}
}
