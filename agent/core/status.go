package core

import (
	"qpacer/internal/rules"
	"qpacer/policy"
)

var deviceError = policy.Outcome{Status: policy.Pending, Reason: policy.DeviceError}

// outcome says whether the QP has its goal. This is the one place that calls a limit enforced.
func (c *condition) outcome(d *device) policy.Outcome {
	goal := c.goal()
	managed := c.managed()
	switch {
	case managed && d.listings.blind():
		return deviceError
	// A QP that cannot send is pending, whatever it holds.
	case managed && !c.traits().Active(c.state):
	case c.holds(goal.Limit) && managed && c.strikes == maxStrikes:
		return policy.Outcome{Status: policy.Rejected, Reason: policy.NotShaping}
	case c.holds(goal.Limit) && (c.placed() || !managed):
		return goal.Reached()
	case c.resolution.Unreachable:
		return policy.Outcome{Status: policy.Unsupported, Reason: policy.Unreachable}
	case c.refuses(goal.Limit):
		return refusalOutcomes[c.refusal]
	case c.tableFull:
		return refusalOutcomes[noTableEntry]
	case c.settable() && d.busy() && !d.dispatcher.failing():
		return policy.Outcome{Status: policy.Pending}
	case c.settable():
		return deviceError
	}
	return policy.Outcome{Status: policy.Pending, Reason: policy.QPState}
}

// status says how the matching policies fare on the QP, and what is in force.
func (c *condition) status(d *device) (policy.Shaper, []policy.Standing) {
	shaper, others := c.resolution.Report(rules.Result{Outcome: c.outcome(d), Allotment: c.allotment, Within: c.assuredLimit(d)})
	shaper.AppliedKbps = c.inForce().Rate()
	shaper.ApplicationKbps = c.Application.Rate()
	if shaper.AppliedKbps != 0 {
		shaper.AppliedPolicy = c.Policy
		shaper.Mechanism = c.traits().Mechanism
	}
	if c.place.sharedBy > 1 && c.sharing.Shaper == c.place.Shaper {
		shaper.SharedBy = c.place.sharedBy
		shaper.SharedKbps = c.sharing.Rate()
	}
	// A policy that has let go of the QP is not done with it while the QP may have its limit.
	if sent := c.unansweredPolicy(); sent != "" && c.resolution.Named(sent) == nil {
		shaper.AppliedPolicy = sent
	}
	if c.readable && c.traits().ReadsBack {
		shaper.Allocated = new(shaper.AppliedKbps != 0)
	}
	return shaper, others
}
