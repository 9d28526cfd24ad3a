package web

import (
	"cmp"
	"net/http"
	"slices"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const defaultUsageLabel = "tenant"

// fleetView is the first page: the fleet's counts, findings and usage, and the policies that need attention.
type fleetView struct {
	wire.Fleet
	Findings paged[wire.Finding]
	Critical int
	// By is the label that Usage is summed by, and Scale the length of its bars.
	By      string
	ByError *wire.Problem
	Usage   paged[wire.Usage]
	Scale   rdma.Kbps
	// Attention is the most urgent of the Troubled policies.
	Attention          []wire.Policy
	Policies, Troubled int
	// Held are the removed policies whose limits some host may still hold.
	Held paged[wire.Policy]
}

func showFleet(v *visit) (err error) {
	view := fleetView{By: cmp.Or(v.query("by"), defaultUsageLabel)}
	view.Fleet, err = v.api.Fleet(v.ctx)
	if err != nil {
		return err
	}
	if v.user.Role != wire.Tenant {
		if err := view.addFindings(v); err != nil {
			return err
		}
	}

	view.Usage, err = fetchPage(v, "usage", shortList, func(page client.Page) (wire.List[wire.Usage], error) {
		return v.api.Usage(v.ctx, view.By, client.Filter{}, page)
	})
	view.ByError, err = badFilter(err)
	if err != nil {
		return err
	}
	for _, usage := range view.Usage.Items {
		if usage.TxKbps != nil {
			view.Scale = max(view.Scale, *usage.TxKbps)
		}
	}

	policies, err := v.allPolicies()
	if err != nil {
		return err
	}
	view.Held, err = v.heldPolicies()
	if err != nil {
		return err
	}
	view.Policies = len(policies)
	troubled := slices.DeleteFunc(policies, isCalm)
	slices.SortStableFunc(troubled, func(a, b wire.Policy) int { return urgency(b) - urgency(a) })
	view.Troubled = len(troubled)
	view.Attention = troubled[:min(len(troubled), shortList)]
	return render(v, fleetPage, http.StatusOK, view)
}

func (f *fleetView) addFindings(v *visit) (err error) {
	f.Findings, err = v.findings(client.FindingFilter{}, shortList)
	if err != nil {
		return err
	}
	critical, err := v.api.FilterFindings(v.ctx, client.FindingFilter{Severity: wire.Critical}, client.Page{Limit: 1})
	f.Critical = critical.Total
	return err
}

func (v *visit) allPolicies() ([]wire.Policy, error) {
	return client.Collect(func(page client.Page) (wire.List[wire.Policy], error) { return v.api.Policies(v.ctx, "", page) })
}

// urgency ranks a policy by how much it needs attention. It is 0 for a policy that needs none.
func urgency(p wire.Policy) int {
	switch p.Status.State {
	case policy.StateDegraded:
		return 3
	case policy.StateConverging:
		return 2
	case policy.StatePartial:
		return 1
	default:
		return 0
	}
}

func isCalm(p wire.Policy) bool { return urgency(p) == 0 }
