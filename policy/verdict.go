package policy

import (
	"slices"

	"qpacer/rdma"
)

// Verdict is whether a device's capabilities let it enforce a policy on a class of QPs. Enforced
// here means "can be": only the device's answer makes it so.
type Verdict struct {
	Policy *Policy
	Outcome
	// Limit is what to set. A budget's has no rate, which its share fills in.
	Limit rdma.Limit
}

// pacing is all that a verdict needs of a device, in a form that can key a map.
type pacing struct {
	refusal  Reason // why no QP at all can be limited
	types    uint8  // a bit for each of rdma.QPTypes
	burst    Reason // why a burst cannot be set
	min, max rdma.Kbps
}

func pacingOf(limit *rdma.RateLimit) pacing {
	switch {
	case limit != nil && !limit.Supported:
		return pacing{refusal: NoRateLimitSupport}
	case limit == nil || limit.QPTypes == nil:
		return pacing{refusal: CapabilitiesUnknown}
	}
	p := pacing{min: max(limit.MinKbps, 1), max: limit.MaxKbps}
	for _, qpType := range limit.QPTypes {
		p.types |= typeBit(qpType)
	}
	if limit.Burst == nil {
		p.burst = CapabilitiesUnknown
	} else if !*limit.Burst {
		p.burst = BurstUnsupported
	}
	return p
}

func typeBit(qpType rdma.QPType) uint8 {
	if i := slices.Index(rdma.QPTypes, qpType); i >= 0 {
		return 1 << i
	}
	return 0
}

func (c pacing) judge(p *Policy, class rdma.Class) Verdict {
	refuse := func(status Status, reason Reason) Verdict {
		return Verdict{Policy: p, Outcome: Outcome{status, reason}}
	}
	switch {
	case p.IsExemption() && c.refusal != ObserveOnly:
		return Verdict{Policy: p, Outcome: Outcome{Status: Exempt}}
	case c.refusal != NoReason:
		return refuse(Unsupported, c.refusal)
	case c.types&typeBit(class.Type) == 0:
		return refuse(Unsupported, QPType)
	case class.Kernel:
		return refuse(Unsupported, KernelOwned)
	case p.shapesBursts() && c.burst != NoReason:
		return refuse(Unsupported, c.burst)
	}
	verdict := Verdict{
		Policy: p, Outcome: Outcome{Status: Enforced},
		Limit: rdma.Limit{MaxBurstBytes: p.MaxBurstBytes, TypicalPacketBytes: p.TypicalPacketBytes},
	}
	if p.IsBudget() {
		return verdict
	}
	rate := min(max(p.Kbps, c.min), c.max)
	switch {
	case rate == p.Kbps:
	case p.Clamp:
		verdict.Reason = Clamped
	case rate > p.Kbps:
		return refuse(Rejected, BelowMin)
	default:
		return refuse(Rejected, AboveMax)
	}
	verdict.Limit.RateKbps = uint32(rate)
	return verdict
}

// Prospect is what a device could do for a policy, whichever QPs it comes to have.
type Prospect struct {
	Outcome
	// Types are those on which the policy could be enforced.
	Types []rdma.QPType
}

// Prospect judges the device by its capabilities alone, as if it had an agent that enforces.
func (p *Policy) Prospect(device *Target) Prospect {
	pacing := pacingOf(device.Capabilities.RateLimit)
	prospect := Prospect{Outcome: Outcome{Unsupported, QPType}}
	for _, qpType := range rdma.QPTypes {
		if !p.qps.admits(qpType) {
			continue
		}
		// Types that the device can pace all get one verdict, and that tells more than qp_type.
		verdict := pacing.judge(p, rdma.Class{Type: qpType})
		if verdict.Reason != QPType {
			prospect.Outcome = verdict.Outcome
		}
		if verdict.Status == Enforced {
			prospect.Types = append(prospect.Types, qpType)
		}
	}
	return prospect
}
