package rules

import (
	"slices"

	"qpacer/policy"
	"qpacer/rdma"
)

// Verdict is whether a device's capabilities let it enforce a policy on a class of QPs. Enforced
// here means "can be": only the device's answer makes it so.
type Verdict struct {
	Policy *Policy
	policy.Outcome
	// Limit is what to set. A budget's has no rate, which its share fills in.
	Limit rdma.Limit
}

// pacing is all that a verdict needs of a device, in a form that can key a map.
type pacing struct {
	traits   *Traits
	refusal  policy.Reason // why no QP at all can be limited
	types    uint8         // a bit for each of rdma.QPTypes
	burst    policy.Reason // why a burst cannot be set
	min, max rdma.Kbps
	level    Level // of the host's agent, or 0 where only the device is judged
	// hidesOwnLimits and unreachable become Resolution.OwnLimitUnknown and Unreachable.
	hidesOwnLimits, unreachable bool
}

// pacingOf reads a device's capabilities.
func pacingOf(device *rdma.Device) pacing {
	traits := TraitsOf(device.Driver)
	limit := device.Capabilities.RateLimit
	switch {
	case device.QPsUnlisted: // a limit in hardware needs the kernel's word on the QP
		return pacing{traits: traits, refusal: policy.NoRateLimitSupport}
	case limit != nil && !limit.Supported:
		return pacing{traits: traits, refusal: policy.NoRateLimitSupport}
	case limit == nil || limit.QPTypes == nil:
		return pacing{traits: traits, refusal: policy.CapabilitiesUnknown}
	}
	p := pacing{traits: traits, min: max(limit.MinKbps, 1), max: limit.MaxKbps}
	for _, qpType := range limit.QPTypes {
		p.types |= typeBit(qpType)
	}
	if limit.Burst == nil {
		p.burst = policy.CapabilitiesUnknown
	} else if !*limit.Burst {
		p.burst = policy.BurstUnsupported
	}
	return p
}

// of narrows a device's pacing to one class of its QPs. Hardware comes first, and the pacer takes what that cannot pace.
func (c pacing) of(class rdma.Class) pacing {
	// A driver that is known to pace may hold a limit already, which must not be forgotten while its capabilities are unread.
	undecided := c.refusal == policy.CapabilitiesUnknown && c.traits != plainVerb
	leftToPacer := class.Pacer && !undecided && !c.paces(class.Type)
	if leftToPacer && c.refusal != policy.ObserveOnly {
		if class.Unreachable != "" { // the application can post without it
			return pacing{traits: c.traits, refusal: policy.Unreachable, unreachable: true, level: c.level}
		}
		return pacing{traits: pacer, types: typeBit(class.Type), min: 1, max: rdma.MaxQPRate, level: c.level}
	}
	c.unreachable = class.Unreachable != ""
	c.hidesOwnLimits = c.hidesOwnLimits && !class.Pacer // the pacer tells of its application's calls
	return c
}

// paces reports whether QPs of a type can be limited.
func (c pacing) paces(qpType rdma.QPType) bool { return c.types&typeBit(qpType) != 0 }

// MechanismUnderPacer says what would limit a QP of this type, in a process that qpacer run has started.
func MechanismUnderPacer(device *rdma.Device, qpType rdma.QPType) policy.Mechanism {
	return pacingOf(device).of(rdma.Class{Type: qpType, Pacer: true}).traits.Mechanism
}

func typeBit(qpType rdma.QPType) uint8 {
	if i := slices.Index(rdma.QPTypes, qpType); i >= 0 {
		return 1 << i
	}
	return 0
}

// judge returns the verdict on a policy for a class of QPs. The first reason for a refusal is the one that users see.
func (c pacing) judge(p *Policy, class rdma.Class) Verdict {
	refuse := func(status policy.Status, reason policy.Reason) Verdict {
		return Verdict{Policy: p, Outcome: policy.Outcome{Status: status, Reason: reason}}
	}
	switch {
	case c.level != 0 && p.Level > c.level:
		return refuse(policy.Unsupported, policy.AgentOutdated)
	case p.IsExemption() && c.refusal != policy.ObserveOnly:
		return Verdict{Policy: p, Outcome: policy.Outcome{Status: policy.Exempt}}
	case c.refusal != policy.NoReason:
		return refuse(policy.Unsupported, c.refusal)
	case !c.paces(class.Type):
		return refuse(policy.Unsupported, policy.QPType)
	case class.Kernel:
		return refuse(policy.Unsupported, policy.KernelOwned)
	case c.unreachable:
		return refuse(policy.Unsupported, policy.Unreachable)
	case c.hidesOwnLimits && !p.Overwrite:
		return refuse(policy.Unsupported, policy.OwnLimitUnknown)
	case p.ShapesBursts() && c.burst != policy.NoReason:
		return refuse(policy.Unsupported, c.burst)
	}

	verdict := Verdict{
		Policy: p, Outcome: policy.Outcome{Status: policy.Enforced},
		Limit: rdma.Limit{MaxBurstBytes: p.MaxBurstBytes, TypicalPacketBytes: p.TypicalPacketBytes},
	}
	if p.IsBudget() {
		return verdict
	}

	rate := min(max(p.Kbps, c.min), c.max)
	switch {
	case rate == p.Kbps: // it is within the device's range
	case p.Clamp:
		verdict.Reason = policy.Clamped
	case rate > p.Kbps:
		return refuse(policy.Rejected, policy.BelowMin)
	default:
		return refuse(policy.Rejected, policy.AboveMax)
	}
	verdict.Limit.RateKbps = uint32(rate)
	return verdict
}

// PacerCouldHelp reports whether a QP that is refused for this reason could be limited under qpacer run.
func PacerCouldHelp(reason policy.Reason) bool {
	return reason == policy.QPType || reason == policy.NoRateLimitSupport
}

// Prospect is what a device could do for a policy, whichever QPs it comes to have.
type Prospect struct {
	policy.Outcome
	// Types are those on which the policy could be enforced.
	Types []rdma.QPType
}

// Prospect judges the device by its capabilities alone, as if it had an agent that enforces.
func (p *Policy) Prospect(device *Target) Prospect {
	pacing := pacingOf(device.Device)
	prospect := Prospect{Outcome: policy.Outcome{Status: policy.Unsupported, Reason: policy.QPType}}
	for _, qpType := range rdma.QPTypes {
		if !p.qps.admits(qpType) {
			continue
		}
		// Types that the device can pace all get one verdict, and that tells more than qp_type.
		verdict := pacing.judge(p, rdma.Class{Type: qpType})
		if verdict.Reason != policy.QPType {
			prospect.Outcome = verdict.Outcome
		}
		if verdict.Status == policy.Enforced {
			prospect.Types = append(prospect.Types, qpType)
		}
	}
	return prospect
}
