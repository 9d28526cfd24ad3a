package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/control/plan"
	"qpacer/wire"
)

func newGetPolicies(r *remote) *cobra.Command {
	var owner string
	var deleted bool
	cmd := &cobra.Command{
		Use: "policies [NAME...]", Aliases: []string{"policy"}, Short: "List policies, or show how one fares on its QPs",
		Example: `  qpacer get policies
  qpacer get policy train
  qpacer get policies --owner git -o yaml > policies.yaml`,
		Args: policyArguments(0, many), ValidArgsFunction: r.policyNames(many),
		RunE: r.run(func(names []string) error {
			switch {
			case deleted && len(names) > 0:
				return misuse(`--deleted takes no name: "qpacer get revisions %s" shows what one was`, names[0])
			case deleted:
				return r.listDeletedPolicies(owner)
			case len(names) == 0:
				if err := fetchList(r, "policies", 0, r.policies(owner), policyTable); err != nil {
					return err
				}
				return r.warnOfHeld(owner)
			case len(names) == 1 && r.format == asTable:
				return r.describePolicy(names[0])
			}
			return fetchNamed(r, names, func(name string) (wire.Policy, error) { return r.api.Policy(r.ctx, name, 0) }, policyTable)
		}),
	}
	cmd.Flags().StringVar(&owner, "owner", "", "list only the policies of the owner with this `NAME`")
	cmd.Flags().BoolVar(&deleted, "deleted", false, `list the deleted and expired ones, which "qpacer rollback" restores`)
	return cmd
}

// describePolicy shows one policy in full: its fields, how it fares, and a budget's pools and grants.
func (r *remote) describePolicy(name string) error {
	p, err := r.api.Policy(r.ctx, name, 0)
	if err != nil {
		return err
	}
	// The policy is read again after its groups, to notice a write in between.
	groups, groupsErr := r.api.Groups(r.ctx, name)
	again, againErr := r.api.Policy(r.ctx, name, 0)
	if err := cmp.Or(groupsErr, againErr); err != nil {
		return err
	}
	// A group's sentence names the present rate, which a host that is behind does not hold.
	if !allReported(p.Status) || again.Revision != p.Revision {
		groups = troubled(groups)
	}

	table := &terminal.Table{}
	table.Row("name", p.Name)
	table.Row("revision", p.Revision)
	for _, field := range diffSpecs(nil, &p.Spec) {
		table.Row(field.key, field.after)
	}
	var grants []wire.HostGrant
	var pools []wire.Pool
	if budget := p.Status.BudgetStatus; budget != nil {
		table.Row("budget", budgetUse(budget))
		grants, err = client.Collect(r.grants(name))
		if err != nil {
			return err
		}
	}
	if p.Per != "" || p.ShareBy != "" {
		pools, err = client.Collect(r.pools(name))
		if err != nil {
			return err
		}
	}

	r.stdout.Table(table)
	r.stdout.Printf("\n%s: %s.\n", stateText(p.Status.State), verdict(p.Status))
	writeGroups(r.stdout, groups)
	if len(pools) > 0 {
		r.stdout.Printf("\n")
		r.stdout.Table(poolTable(pools))
	}
	if len(grants) > 0 {
		r.stdout.Printf("\n")
		r.stdout.Table(grantTable(grants))
	}
	return nil
}

func newGetRevisions(r *remote) *cobra.Command {
	return &cobra.Command{
		Use: "revisions POLICY", Aliases: []string{"revision"}, Short: "List a policy's revisions, newest first, also after a delete",
		Example: "  qpacer get revisions train",
		Args:    policyArguments(1, 1), ValidArgsFunction: r.policyNames(1),
		RunE: r.run(func(args []string) error {
			list := func(page client.Page) (wire.List[wire.Revision], error) { return r.api.Revisions(r.ctx, args[0], page) }
			return fetchList(r, "revisions", 0, list, revisionTable)
		}),
	}
}

func newGetPools(r *remote) *cobra.Command {
	return &cobra.Command{
		Use: "pools POLICY", Aliases: []string{"pool"}, Short: "List what each pool and share of a budget is granted, and uses",
		Example: "  qpacer get pools rack-uplinks",
		Args:    policyArguments(1, 1), ValidArgsFunction: r.policyNames(1),
		RunE: r.run(func(args []string) error { return fetchList(r, "pools", 0, r.pools(args[0]), poolTable) }),
	}
}

func newGetGrants(r *remote) *cobra.Command {
	return &cobra.Command{
		Use: "grants POLICY", Aliases: []string{"grant"}, Short: "List what each host is granted of a budget, and uses",
		Example: "  qpacer get grants analytics-budget",
		Args:    policyArguments(1, 1), ValidArgsFunction: r.policyNames(1),
		RunE: r.run(func(args []string) error { return fetchList(r, "grants", 0, r.grants(args[0]), grantTable) }),
	}
}

func (r *remote) listDeletedPolicies(owner string) error {
	list := func(page client.Page) (wire.List[wire.Policy], error) {
		return r.api.DeletedPolicies(r.ctx, owner, page)
	}
	return fetchList(r, "deleted policies", 0, list, func(policies []wire.Policy) *terminal.Table {
		table := terminal.NewTable("NAME", "RATE", "SCOPE", "QPS", "DEVICES", "HELD BY", "REMOVED", "BY")
		for _, p := range policies {
			by := p.Deleted.Actor
			if p.Deleted.Expired {
				by = "expiry"
			}
			var heldBy terminal.Text
			if hosts := p.Deleted.HeldBy; hosts > 0 {
				heldBy = terminal.Red.Of(plan.Count(hosts, "host"))
			}
			table.Row(p.Name, p.Rate, p.Scope, p.QPSelector, p.DeviceSelector, heldBy, localTime(p.Deleted.Time), by)
		}
		return table
	})
}
