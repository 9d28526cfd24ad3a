package cli

import (
	"fmt"
	"slices"

	"qpacer/cmd/terminal"
	"qpacer/control/plan"
	"qpacer/policy"
	"qpacer/wire"
)

// writePlan shows what a change is expected to do.
func writePlan(w *terminal.Writer, p *wire.Plan) {
	changes := p.Changes
	if changes == (wire.Changes{}) {
		w.Printf("%s no QP's limit changes.\n", terminal.Bold.Of("Plan:"))
	} else {
		w.Printf("%s %s lowered, %d raised, %d lifted.\n", terminal.Bold.Of("Plan:"), plan.Count(changes.Lowered, "QP"), changes.Raised, changes.Lifted)
	}
	writeTraffic(w, p.Traffic)
	writeForecast(w, p)
}

func writeTraffic(w *terminal.Writer, t wire.Traffic) {
	heading := terminal.Bold.Of("Traffic:")
	switch {
	case t.QPs == 0:
	case t.BeforeKbps == nil || t.AfterKbps == nil:
		w.Printf("%s not measured.\n", heading)
	case t.MeasuredQPs < t.QPs:
		w.Printf("%s %s now, at most %s afterwards, on the %d of %d QPs that are measured.\n", heading, t.BeforeKbps.Rounded(), t.AfterKbps.Rounded(), t.MeasuredQPs, t.QPs)
	default:
		w.Printf("%s %s now, at most %s afterwards.\n", heading, t.BeforeKbps.Rounded(), t.AfterKbps.Rounded())
	}
}

// writeForecast shows a plan's groups, budgets and warnings. It keeps the word "enforced" for what a device has confirmed.
func writeForecast(w *terminal.Writer, p *wire.Plan) {
	table := &terminal.Table{Indent: "  "}
	for _, group := range p.Groups {
		if group.Status == policy.Enforced {
			table.Row(group.Policy, terminal.Cyan.Of("possible"), group.Message)
		} else {
			table.Row(group.Policy, outcomeText(group.Outcome), group.Message)
		}
	}
	for _, b := range p.Budgets {
		share := b.MinShareKbps.Rounded()
		if b.MaxShareKbps.Rounded() != share {
			share += " to " + b.MaxShareKbps.Rounded()
		}
		table.Row(b.Policy, "budget", fmt.Sprintf("%s among %s: %s each if all are busy%s.", budgetSize(&b.BudgetStatus), plan.Count(b.QPs, "QP"), share, overcommit(&b.BudgetStatus)))
	}
	w.Table(table)
	writeWarnings(w, p.Warnings)
}

func writeWarnings(w *terminal.Writer, warnings []string) {
	for _, warning := range warnings {
		w.Printf("%s %s\n", terminal.Yellow.Of("Warning:"), warning)
	}
}

func writeGroups(w *terminal.Writer, groups []wire.Group) {
	table := &terminal.Table{Indent: "  "}
	for _, group := range groups {
		table.Row(outcomeText(group.Outcome), group.Message)
	}
	w.Table(table)
}

// troubled keeps the groups whose QPs lack the limit that they should have.
func troubled(groups []wire.Group) []wire.Group {
	return slices.DeleteFunc(groups, func(g wire.Group) bool { return !g.Status.Refused() && g.Status != policy.Pending })
}

func budgetSize(b *wire.BudgetStatus) string {
	if b.Pools > 1 {
		return fmt.Sprintf("%s in %s", b.BudgetKbps, plan.Count(b.Pools, "pool"))
	}
	return b.BudgetKbps.String()
}

func overcommit(b *wire.BudgetStatus) string {
	switch {
	case b.OvercommitKbps == nil:
		return ", and perhaps overcommitted"
	case *b.OvercommitKbps == 0:
		return ""
	}
	return ", overcommitted by " + b.OvercommitKbps.Rounded()
}

func budgetUse(b *wire.BudgetStatus) string {
	used := "an unknown part"
	if b.UsedKbps != nil {
		used = b.UsedKbps.Rounded()
	}
	use := fmt.Sprintf("%s, of which %s granted and %s used%s", budgetSize(b), b.GrantedKbps.Rounded(), used, overcommit(b))
	if b.StaleQPs > 0 {
		use += fmt.Sprintf("; that use leaves out %s whose host is not heard from, with limits of %s", plan.Count(b.StaleQPs, "QP"), b.StaleKbps.Rounded())
	}
	if b.UnmeasuredQPs > 0 {
		use += fmt.Sprintf("; split evenly among %s whose traffic cannot be seen", plan.Count(b.UnmeasuredQPs, "QP"))
	}
	if b.FrozenByHosts > 0 {
		use += fmt.Sprintf("; frozen by %s, away since the database was restored: drain those that are off", plan.Count(b.FrozenByHosts, "host"))
	}
	return use
}
