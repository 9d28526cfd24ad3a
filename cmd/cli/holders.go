package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/wire"
)

// holdersNamed is how many hosts an error names.
const holdersNamed = 10

func newGetHolders(r *remote) *cobra.Command {
	return &cobra.Command{
		Use: "holders POLICY", Aliases: []string{"holder"}, Short: "List the hosts that still hold the limit of a deleted or narrowed policy",
		Example: "  qpacer get holders noisy",
		Args:    policyArguments(1, 1), ValidArgsFunction: r.policyNames(1),
		RunE: r.run(func(args []string) error { return fetchList(r, "holders", 0, r.holders(args[0]), holderTable) }),
	}
}

func (r *remote) holders(name string) func(client.Page) (wire.List[wire.Holder], error) {
	return func(page client.Page) (wire.List[wire.Holder], error) { return r.api.Holders(r.ctx, name, 0, page) }
}

func holderTable(holders []wire.Holder) *terminal.Table {
	table := terminal.NewTable("HOST", "DEVICES", "QPS", "REASON", "DETAIL")
	for _, h := range holders {
		table.Row(h.Host, strings.Join(h.Devices, ","), h.QPs, h.Reason, h.Message)
	}
	return table
}

// stillHeld is the outcome of a removal that some hosts have not confirmed, or nil if all have. Hosts in
// maintenance are named, but fail nothing: that is what draining them is for.
func (r *remote) stillHeld(holders []wire.Holder) error {
	if len(holders) == 0 {
		return nil
	}
	var places []string
	for _, h := range holders[:min(len(holders), holdersNamed)] {
		where := h.Host
		if len(h.Devices) > 0 {
			where += "/" + strings.Join(h.Devices, ", "+h.Host+"/")
		}
		places = append(places, fmt.Sprintf("%s on %s (%s)", h.Policy, where, h.Message))
	}
	if more := len(holders) - len(places); more > 0 {
		places = append(places, fmt.Sprintf("and %d more", more))
	}
	held := fmt.Errorf(`deleted, but not lifted everywhere: %s. "qpacer get holders %s" follows it`, strings.Join(places, "; "), holders[0].Policy)
	if slices.ContainsFunc(holders, func(h wire.Holder) bool { return h.Reason != wire.HolderMaintenance }) {
		return &exit{exitNotEnforced, held}
	}
	complain(r.stderr, held)
	return nil
}

// heldNamed is how many of the removed policies that are still held get a warning each.
const heldNamed = 10

// warnOfHeld keeps a list of policies from passing for all the limits that are in force.
func (r *remote) warnOfHeld(owner string) error {
	held, err := r.api.HeldPolicies(r.ctx, owner, client.Page{Limit: heldNamed})
	var warnings []string
	for _, p := range held.Items {
		warnings = append(warnings, fmt.Sprintf(`policy %s is gone, but its limit of %s may still be held: "qpacer get holders %[1]s" names the hosts.`, p.Name, p.Rate))
	}
	if held.Next != "" {
		warnings = append(warnings, `there are more such: "qpacer get policies --deleted" lists them.`)
	}
	writeWarnings(r.stderr, warnings)
	return err
}
