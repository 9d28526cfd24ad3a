package plan

import (
	"fmt"
	"maps"
	"slices"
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

func (p *planner) sortedSubjects() []*subject {
	return slices.SortedFunc(maps.Values(p.subjects), func(a, b *subject) int { return strings.Compare(a.Name, b.Name) })
}

// maxReasons keeps a refusal readable. The plan has them all.
const maxReasons = 4

// refusal says why the write must be refused, or is "".
func (p *planner) refusal(plan *wire.Plan) string {
	var refused []string
	for _, s := range p.sortedSubjects() {
		if p.changed[s.Name] && s.isRefused() {
			refused = append(refused, s.Name)
		}
	}
	if len(refused) == 0 {
		return ""
	}
	s := p.subjects[refused[0]]
	parts := []string{fmt.Sprintf("policy %q cannot be enforced on %d of the %s that it would win.", s.Name, s.qps.Unsupported+s.qps.Rejected, Count(s.qps.Won(), "QP"))}
	if s.qps.Unsupported+s.qps.Rejected == 0 {
		parts[0] = fmt.Sprintf("policy %q cannot be enforced on any QP of the %s that it selects.", s.Name, Count(s.withAgent, "device"))
	}
	for _, g := range plan.Groups {
		if g.Policy == s.Name && g.Status.Refused() && g.Source.HasAgent() && len(parts) <= maxReasons {
			parts = append(parts, g.Message)
		}
	}
	if len(refused) > 1 {
		parts = append(parts, fmt.Sprintf("Also refused: %.300s.", strings.Join(refused[1:], ", ")))
	}
	return strings.Join(append(parts, "Nothing was stored. Narrow a selector, "+wording.AcceptLess.Text+" to limit only the QPs that can be."), " ")
}

func (p *planner) policyWarnings() []string {
	warnings := []string{}
	for _, s := range p.sortedSubjects() {
		warn := func(format string, args ...any) {
			warnings = append(warnings, fmt.Sprintf("policy %q ", s.Name)+fmt.Sprintf(format, args...))
		}
		switch {
		case s.onDrained && !s.matched: // its QPs may all be there
		case s.Tenant != "" && s.selected == 0:
			warn("selects no device that has a QP labelled tenant=%s. It will apply to such QPs that appear later.", s.Tenant)
		case s.Tenant != "" && s.matched && s.qps.Won() == 0:
			warn("lowers no QP, as other caps are as low or lower on all %d.", s.qps.Overridden)
		case s.selected == 0:
			warn("selects no device: check device_selector. It will apply to devices that appear later.")
		case s.withAgent == 0:
			warn("selects only devices with no agent, so nothing enforces it yet.")
		case !s.matched:
			warn("matches no QP: check qp_selector. It will apply to QPs that appear later.")
		case s.qps.Won() == 0:
			warn("wins no QP, as other policies take precedence on all %d: raise its priority if it should.", s.qps.Overridden)
		}
		if n := len(s.unlisted); n > 0 {
			warn("selects %s whose QPs are not listed, such as %s/%s. It neither limits nor counts an application there that was not started with qpacer run: run qpacer doctor on the host.",
				Count(n, "device"), s.unlisted[0].Host, s.unlisted[0].Name)
		}
		if s.MaxBurstBytes > 0 && (s.inSoftware > 0 || len(s.pacerOnly) > 0) {
			warn("cannot hold a burst below one message where it limits in software (%s now). The pacer never splits a message, so a burst there is up to max_burst_bytes (%d) and one more message.",
				Count(s.inSoftware, "QP"), s.MaxBurstBytes)
		}
		if s.excused > 0 && !s.AllowPartial {
			warn("stays degraded, as it already could not limit %s.", Count(s.excused, "QP"))
		}
		if n := len(s.cutOff); n > 0 {
			warn("selects %s that cannot be reached, and will get it only on reconnecting.", Count(n, "host"))
		}
	}
	if n := len(p.drained); n > 0 {
		warnings = append(warnings, fmt.Sprintf("this leaves out %s in maintenance, such as %s. One that is not off keeps its present limits until it is back.",
			Count(n, "host"), p.drained[0].Name))
	}
	return warnings
}

// idleDeviceWarnings are about devices that have none of a policy's QPs. They matter least, so they come last.
func (p *planner) idleDeviceWarnings() (warnings []string) {
	for _, s := range p.sortedSubjects() {
		// With no device_selector a policy selects every odd card of the fleet, and each plan would say so.
		askedFor := s.DeviceSelector != ""
		if unable := s.idleUnable; len(unable) > 0 && s.able > 0 && askedFor {
			warnings = append(warnings, fmt.Sprintf("policy %q also selects %s that could not enforce it, such as %s/%s. None of its QPs is there now.",
				s.Name, Count(len(unable), "device"), unable[0].Host, unable[0].Name))
		}
		if paced := s.pacerOnly; len(paced) > 0 {
			warnings = append(warnings, fmt.Sprintf("policy %q selects %s that can enforce it only on applications started with qpacer run, such as %s/%s.",
				s.Name, Count(len(paced), "device"), paced[0].Host, paced[0].Name))
		}
	}
	return warnings
}

func (p *planner) qpWarnings() []string {
	warnings := []string{}
	warn := func(qps int, format string) {
		if qps > 0 {
			warnings = append(warnings, fmt.Sprintf(format, Count(qps, "QP")))
		}
	}
	warn(p.changes.Raised, "this raises the limit of %s.")
	warn(p.receivers, "%s mostly receive, and a limit slows only what a QP transmits. To slow READs, limit the responder: the peer's QP.")
	warn(p.unliftable, "the limit on %s cannot be fully lifted later: bnxt_re keeps a shaper until the QP is reset, and its maximum is below the link's speed.")
	warn(p.leftAtMax, "the limit on %s cannot be fully lifted: bnxt_re keeps a shaper until the QP is reset, and its maximum is below the link's speed.")
	return warnings
}
