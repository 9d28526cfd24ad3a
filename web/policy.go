package web

import (
	"qpacer/client"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// policyView is one policy's page, which outlasts the policy.
type policyView struct {
	Name string
	// Policy is nil once it has been deleted or has expired.
	Policy  *wire.Policy
	Holders paged[wire.Holder]
	Groups  []wire.Group
	// Plot is the plot's legend.
	Plot []series
	Past pastView
	// Unmeasured counts the QPs that a cap's plot leaves out.
	Unmeasured int
	// StaleQPs counts the policy's QPs whose hosts are not heard from.
	StaleQPs int
	Grants   paged[wire.HostGrant]
	Pools    paged[wire.Pool]
	// Scale is the longest bar of Grants, and PoolScale of Pools.
	Scale, PoolScale rdma.Kbps
	Revisions        paged[revision]
}

// series is the present value of one of the legend's entries, or nil if that is not known. Kind picks its look.
type series struct {
	Kind, Label string
	Kbps        *rdma.Kbps
}

func showPolicy(v *visit) (err error) {
	view := policyView{Name: v.r.PathValue("name")}
	if !v.canSee(view.Name) {
		return showImposedPolicy(v, view.Name)
	}
	view.Revisions, err = fetchPage(v, "revisions", shortList, func(page client.Page) (wire.List[revision], error) {
		return v.revisions(view.Name, page)
	})
	if err != nil {
		return err
	}
	view.Policy, err = v.findPolicy(view.Name)
	if err != nil {
		return err
	}
	// The holders are read after the policy. Otherwise a policy deleted between the two reads would seem to have none.
	view.Holders, err = fetchPage(v, "holders", shortList, func(page client.Page) (wire.List[wire.Holder], error) {
		return v.api.Holders(v.ctx, view.Name, 0, page)
	})
	if err != nil {
		return err
	}

	if view.Policy != nil {
		if err := view.addStatus(v); err != nil {
			return err
		}
	}
	if err := view.addPast(v); err != nil {
		return err
	}
	return render(v, policyPage, statusOf(view.Past.Range.Error), view)
}

// findPolicy returns nil for a policy that does not exist.
func (v *visit) findPolicy(name string) (*wire.Policy, error) {
	p, err := v.api.Policy(v.ctx, name, 0)
	if client.Is(err, wire.NotFound) {
		return nil, nil
	}
	return &p, err
}

// addStatus adds how a policy in force fares now: its groups, its legend, and a budget's pools and grants.
func (p *policyView) addStatus(v *visit) (err error) {
	p.Groups, err = v.api.Groups(v.ctx, p.Name)
	if err != nil {
		return err
	}
	budget := p.Policy.Status.BudgetStatus
	if budget == nil {
		return p.measureCap(v)
	}

	p.StaleQPs = budget.StaleQPs
	p.Plot = []series{{"sent", "Used", budget.UsedKbps}, {"granted", "Granted", &budget.GrantedKbps}, {"limit", "Budget", &budget.BudgetKbps}}

	if p.Policy.Per != "" || p.Policy.ShareBy != "" {
		p.Pools, err = fetchPage(v, "pools", shortList, func(page client.Page) (wire.List[wire.Pool], error) {
			return v.api.Pools(v.ctx, p.Name, page)
		})
		if err != nil {
			return err
		}
	}
	for _, pool := range p.Pools.Items {
		p.PoolScale = max(p.PoolScale, pool.GrantedKbps, orZero(pool.UsedKbps))
	}

	p.Grants, err = fetchPage(v, "grants", shortList, func(page client.Page) (wire.List[wire.HostGrant], error) {
		return v.api.Grants(v.ctx, p.Name, page)
	})
	for _, grant := range p.Grants.Items {
		p.Scale = max(p.Scale, grant.GrantedKbps, orZero(grant.UsedKbps))
	}
	return err
}

// orZero counts a rate that is not measured as 0.
func orZero(rate *rdma.Kbps) rdma.Kbps {
	if rate == nil {
		return 0
	}
	return *rate
}

// measureCap makes a cap's legend. It keeps the QPs whose limit is confirmed apart from the rest, so that neither hides the other.
func (p *policyView) measureCap(v *visit) error {
	var limited, loose wire.Usage
	for status, qps := range p.Policy.Status.QPs.All {
		if qps == 0 || status == policy.Overridden {
			continue
		}
		usage, err := v.sumUsage(client.Filter{Policy: p.Name, Status: string(status)})
		if err != nil {
			return err
		}
		if status == policy.Enforced {
			limited.Add(usage)
		} else {
			loose.Add(usage)
		}
		p.Unmeasured += usage.QPs - usage.MeasuredQPs
		p.StaleQPs += usage.StaleQPs
	}

	if limited.QPs > 0 {
		sent := "Measured"
		if limited.Estimated {
			sent = "Estimated"
		}
		p.Plot = []series{{"sent", sent, limited.TxKbps}, {"limit", "Limit", &limited.LimitKbps}}
	}
	if loose.QPs > 0 {
		p.Plot = append(p.Plot, series{"loose", "Outside limit", loose.TxKbps})
	}
	return nil
}
