package plan

import (
	"fmt"
	"strings"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// Count spells a number of things.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// sentence says what becomes of a group, why, and what to do.
func sentence(g *wire.Group, p *rules.Policy, device rdma.Device, present bool) string {
	examples := strings.Join(g.Examples, ", ")
	if g.Devices > len(g.Examples) {
		examples += ", ..."
	}

	kind := g.Model + " device"
	if !g.Source.HasAgent() {
		kind = string(g.Source) + " " + kind
	}

	who := fmt.Sprintf("%s (%s)", Count(g.Devices, kind), examples)
	if g.QPs > 0 {
		who = Count(g.QPs, "QP") + " on " + who
	}
	return who + ": " + Describe(g.Outcome, g.Mechanism, p, device, tenseOf(g, present)) + "."
}

// Tense is whether an outcome holds, is expected, or needs an agent that the device lacks.
type Tense string

// The tenses, as they stand before "limited".
const (
	Is      Tense = ""
	Will    Tense = "will be "
	CouldBe Tense = "could be "
)

func tenseOf(g *wire.Group, present bool) Tense {
	switch {
	case !g.Source.HasAgent():
		return CouldBe
	case present:
		return Is
	}
	return Will
}

const orUsePacer = "leave it out with device_selector, or start the application with qpacer run to limit it in software"

// Describe puts a policy's outcome on a device into words, with what to do about a refusal.
func Describe(outcome policy.Outcome, mechanism policy.Mechanism, p *rules.Policy, device rdma.Device, tense Tense) string {
	limit := device.Capabilities.RateLimit
	if limit == nil {
		limit = &rdma.RateLimit{}
	}
	if mechanism == policy.Software && outcome.Reason == policy.NotShaping {
		return "the application goes round the pacer, and sends more than the limit; have it use the standard verbs"
	}

	switch outcome.Reason {
	case policy.Clamped:
		return fmt.Sprintf("%slimited to %s, the nearest to %s that the device takes", tense, min(max(p.Kbps, limit.MinKbps), limit.MaxKbps), p.Rate)
	case policy.ApplicationLower:
		return fmt.Sprintf("%sheld below %s by the application's own lower limit", tense, p.Rate)
	case policy.LiftedToMax:
		return fmt.Sprintf("%sleft at the maximum of %s, as the device cannot remove a shaper", tense, limit.MaxKbps)
	case policy.QPState:
		return fmt.Sprintf("waiting to reach %s, when the limit is set", rules.TraitsOf(device.Driver).FirstState)
	case policy.DeviceError:
		return "the call that sets it has failed or not returned, and is being retried"
	case policy.Unconfirmed:
		return "waiting for the host to confirm this revision; until then an earlier limit holds, or none"
	case policy.NoRateLimitSupport:
		if needs := device.PacingNeeds(); needs != "" {
			return "the device shows no pacing; " + needs + "; until then, " + orUsePacer
		}
		return "the device cannot limit any QP; " + orUsePacer
	case policy.NoReason:
		// The status alone says what happens.
	default:
		return whyNot(outcome.Reason, p, limit)
	}

	if outcome.Status == policy.Overridden {
		return "another policy takes precedence"
	}
	if outcome.Status == policy.Exempt {
		return string(tense) + "exempt from other limits"
	}

	how := "limited to " + wording.Limit(&p.Spec)
	if tense == CouldBe {
		how += ", for " + rdma.Join(p.Prospect(&rules.Target{Device: &device}).Types) + " QPs"
	}
	if mechanism == policy.Software {
		how += ", in software"
	}
	return string(tense) + how
}

// whyNot says what keeps a policy from being enforced, and what the user can do about it.
func whyNot(reason policy.Reason, p *rules.Policy, limit *rdma.RateLimit) string {
	switch reason {
	case policy.QPType:
		if len(limit.QPTypes) == 0 {
			return "the device limits no type of QP; " + orUsePacer
		}
		return fmt.Sprintf("the device limits only %s QPs; select those with type in qp_selector, %s", rdma.Join(limit.QPTypes), orUsePacer)
	case policy.BurstUnsupported:
		return "the device cannot set a burst or packet size; drop max_burst_bytes and typical_packet_bytes, or leave it out with device_selector"
	case policy.KernelOwned:
		return "the kernel owns the QP, and no process can modify it; leave it out with qp_selector"
	case policy.CapabilitiesUnknown:
		if limit.QPTypes != nil {
			return "whether the device can set a burst is unknown, as ibv_devinfo does not say; set its capabilities.rate_limit.burst with PATCH, or drop the burst"
		}
		return "what the device can pace is unknown; import the output of ibv_devinfo -v, or set its capabilities.rate_limit with PATCH"
	case policy.ObserveOnly:
		return "the device is only observed, as nothing on its host can set a rate; leave it out with device_selector"
	case policy.AgentOutdated:
		return "the host's agent is too old to understand this policy; upgrade it, or leave the host out with device_selector"
	case policy.SlotsReserved:
		return "the device keeps its shapers or rate-table entries for operators, as it has too few for its QPs or does not say how many; ask an operator for the limit, or leave the device out with device_selector"
	case policy.OperatorFailing:
		return "an operator's policy for these QPs cannot be enforced, and their limits stay as they are until it can; tell an operator"
	case policy.OwnLimitUnknown:
		if p.Tenant != "" {
			return "the driver does not show a QP's limit, so one that the application set itself could be raised or lost; ask an operator for a cap with overwrite, which this can then lower"
		}
		return "the driver does not show a QP's limit, so one that the application set itself could be raised or lost; " + wording.SetOverwrite.Text + " if its applications set none"
	case policy.Unreachable:
		return "the agent cannot get at the QP to set its rate; run qpacer doctor on the host"
	case policy.BelowMin:
		return fmt.Sprintf("%s is below the device's minimum of %s; raise the rate, or %s", p.Rate, limit.MinKbps, wording.SetClamp.Text)
	case policy.AboveMax:
		return fmt.Sprintf("%s is above the device's maximum of %s; lower the rate, or %s", p.Rate, limit.MaxKbps, wording.SetClamp.Text)
	case policy.RateTableFull:
		return "the device's rate table is full, but for one entry that is kept for changes; use a rate that it has already, or fewer distinct rates"
	case policy.NoShaper:
		return "the device has no shaper left; limit fewer QPs there, or destroy some that hold one"
	case policy.NotShaping:
		return "the device confirmed the limit but sends more than it; reset the device, and report it to its vendor"
	case policy.BudgetTooSmall:
		return fmt.Sprintf("these QPs' minimum of %s each is more than their part of the budget, so they get the minimum and overcommit it; raise the rate or their share, or select fewer QPs", limit.MinKbps)
	case policy.AwaitingRoom:
		return "other QPs or hosts have yet to make room in the budget, and until then a new QP has the device's minimum; if that lasts, look for a host that is cut off or a device that fails"
	case policy.TooManyBudgets:
		return fmt.Sprintf("a QP can draw on %d budgets, and these already do; merge some with per or share_by", budget.MaxDraws)
	case policy.TooManyPools:
		return fmt.Sprintf("a budget can have %d pools on a host and %d in the fleet, and QPs past that share one; use a label with fewer values for per", budget.MaxPoolsPerHost, budget.MaxPools)
	default:
		return string(reason)
	}
}
