package cli

import (
	"fmt"
	"strings"

	"qpacer/control/plan"
	"qpacer/policy"
	"qpacer/wire"
)

// verdict says in a sentence what a policy's status means for its QPs. What is wrong or unconfirmed comes
// first, so that counts of limited QPs are given only where every host vouches for them or is in maintenance.
func verdict(status *wire.PolicyStatus) string {
	qps := status.QPs
	hosts := status.Hosts
	isOvercommitted := status.BudgetStatus != nil && status.OvercommitKbps != nil && *status.OvercommitKbps > 0
	switch {
	case status.Unreadable != "":
		return fmt.Sprintf("it limits nothing, as what is stored cannot be read (%s): write it again, roll it back or delete it", status.Unreadable)
	case status.State == policy.StateConverging && hosts.Waiting == 0:
		return "no host has confirmed this revision"
	case status.State == policy.StateConverging:
		return fmt.Sprintf("not confirmed yet by %d of %s", hosts.Waiting, plan.Count(hosts.All(), "host"))
	case hosts.Disconnected > 0:
		return fmt.Sprintf("NOT confirmed by %d of %s: a host that is cut off keeps the limits that it had", hosts.Disconnected, plan.Count(hosts.All(), "host"))
	case hosts.Unverified > 0:
		return fmt.Sprintf(`NOT confirmed by %d of %s, whose reports cannot be trusted: "qpacer get findings" says why`, hosts.Unverified, plan.Count(hosts.All(), "host"))
	case status.LingeringQPs > 0:
		return fmt.Sprintf(`NOT lifted from %s that it no longer matches: "qpacer get holders" with its name says where`, plan.Count(status.LingeringQPs, "QP"))
	case isOvercommitted && qps.Rejected == 0:
		return fmt.Sprintf("NOT within its rate: the limits in force are %s too much, as some cannot be lowered now", status.OvercommitKbps.Rounded())
	case status.State == policy.StateIdle && qps.Overridden > 0:
		return fmt.Sprintf("it limits nothing, as other policies win its %s", plan.Count(qps.Overridden, "QP"))
	case status.State == policy.StateIdle:
		return "it limits nothing, as no QP on a host with an agent matches"
	}
	return tally(qps, hosts)
}

// tally counts a policy's QPs by what became of them, and says how many hosts reported that.
func tally(qps policy.Counts, hosts policy.HostCounts) string {
	var parts []string
	for _, part := range []struct {
		qps  int
		fate string
	}{
		{qps.Enforced, "limited"}, {qps.Exempt, "exempt"}, {qps.Unsupported + qps.Rejected, "NOT limited by it"},
		{qps.Pending, "not limited yet"}, {qps.Overridden, "left to other policies"},
	} {
		if part.qps > 0 {
			parts = append(parts, plan.Count(part.qps, "QP")+" "+part.fate)
		}
	}
	said := fmt.Sprintf("%s, as reported by %s", strings.Join(parts, ", "), plan.Count(hosts.Acknowledged, "host"))
	if hosts.Maintenance > 0 {
		said += fmt.Sprintf("; that leaves out %s away in maintenance", plan.Count(hosts.Maintenance, "host"))
	}
	return said
}
