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

type policiesView struct {
	Policies              paged[wire.Policy]
	OnlyTroubled, Removed bool
	// Held are gone, but their limits may not be.
	Held paged[wire.Policy]
}

func listPolicies(v *visit) (err error) {
	view := policiesView{OnlyTroubled: v.query("show") == "attention", Removed: v.query("show") == "removed"}
	list := func(page client.Page) (wire.List[wire.Policy], error) { return v.api.Policies(v.ctx, "", page) }
	if view.OnlyTroubled {
		list = v.troubledPolicies
	} else if view.Removed {
		list = func(page client.Page) (wire.List[wire.Policy], error) { return v.api.DeletedPolicies(v.ctx, "", page) }
	}
	view.Policies, err = fetchPage(v, "policies", longList, list)
	if err != nil {
		return err
	}
	if !view.Removed {
		view.Held, err = v.heldPolicies()
		if err != nil {
			return err
		}
	}
	return render(v, policiesPage, http.StatusOK, view)
}

func (v *visit) heldPolicies() (paged[wire.Policy], error) {
	return fetchPage(v, "held", shortList, func(page client.Page) (wire.List[wire.Policy], error) { return v.api.HeldPolicies(v.ctx, "", page) })
}

// troubledPolicies pages by name, as the API has no filter on state.
func (v *visit) troubledPolicies(page client.Page) (list wire.List[wire.Policy], err error) {
	list.Items, err = v.allPolicies()
	list.Items = slices.DeleteFunc(list.Items, func(p wire.Policy) bool { return isCalm(p) || p.Name <= page.Cursor })
	if len(list.Items) > page.Limit {
		list.Items, list.Next = list.Items[:page.Limit], list.Items[page.Limit-1].Name
	}
	return list, err
}

type policyView struct {
	Name string
	// Policy is nil once it has been deleted or has expired.
	Policy  *wire.Policy
	Holders paged[wire.Holder]
	Groups  []wire.Group
	Plot    []series
	Past    pastView
	// Unmeasured counts the QPs that a cap's plot leaves out.
	Unmeasured int
	// StaleQPs are those of the policy's whose hosts are not heard from.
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
	// After the policy, so that one which was deleted in between is not called lifted too soon.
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

// findPolicy returns nil for one that does not exist.
func (v *visit) findPolicy(name string) (*wire.Policy, error) {
	p, err := v.api.Policy(v.ctx, name, 0)
	if client.Is(err, wire.NotFound) {
		return nil, nil
	}
	return &p, err
}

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
		p.Pools, err = fetchPage(v, "pools", shortList, func(page client.Page) (wire.List[wire.Pool], error) { return v.api.Pools(v.ctx, p.Name, page) })
		if err != nil {
			return err
		}
	}
	for _, pool := range p.Pools.Items {
		p.PoolScale = max(p.PoolScale, pool.GrantedKbps, *cmp.Or(pool.UsedKbps, new(rdma.Kbps)))
	}
	p.Grants, err = fetchPage(v, "grants", shortList, func(page client.Page) (wire.List[wire.HostGrant], error) {
		return v.api.Grants(v.ctx, p.Name, page)
	})
	for _, grant := range p.Grants.Items {
		p.Scale = max(p.Scale, grant.GrantedKbps, *cmp.Or(grant.UsedKbps, new(rdma.Kbps)))
	}
	return err
}

// measureCap keeps the QPs whose limit is confirmed apart from the rest, so that neither hides the other.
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
