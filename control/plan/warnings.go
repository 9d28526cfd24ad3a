package plan

import (
	"fmt"
)

// policyWarnings say where a policy will do less than its writer may expect.
func (p *planner) policyWarnings() []string {
	warnings := []string{}
	for _, s := range p.sortedSubjects() {
		warn := func(format string, args ...any) {
			warnings = append(warnings, fmt.Sprintf("policy %q ", s.Name)+fmt.Sprintf(format, args...))
		}

		switch {
		case s.onDrained && !s.matched:
			// Its QPs may all be on the hosts that are left out, so nothing can be said.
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

		if n := s.unlisted.count; n > 0 {
			warn("selects %s whose QPs are not listed, such as %s/%s. It neither limits nor counts an application there that was not started with qpacer run: run qpacer doctor on the host.",
				Count(n, "device"), s.unlisted.first.Host, s.unlisted.first.Name)
		}
		if s.MaxBurstBytes > 0 && (s.inSoftware > 0 || s.pacerOnly.count > 0) {
			warn("cannot hold a burst below one message where it limits in software (%s now). The pacer never splits a message, so a burst there is up to max_burst_bytes (%d) and one more message.",
				Count(s.inSoftware, "QP"), s.MaxBurstBytes)
		}
		if s.escaping > 0 && !s.AllowPartial {
			warn("stays degraded, as it already could not limit %s.", Count(s.escaping, "QP"))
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
		if paced := s.pacerOnly; paced.count > 0 {
			warnings = append(warnings, fmt.Sprintf("policy %q selects %s that can enforce it only on applications started with qpacer run, such as %s/%s.",
				s.Name, Count(paced.count, "device"), paced.first.Host, paced.first.Name))
		}
	}
	return warnings
}

// qpWarnings are about the QPs whose limits change, under whichever policy.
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
