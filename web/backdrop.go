package web

import (
	"slices"
	"time"

	"qpacer/client"
	"qpacer/rdma"
	"qpacer/wire"
)

// addBackdrop draws what a policy's tenants sent while it governed none of their QPs. A policy's own history begins
// with it, and would not show what it has changed.
func (p *policyView) addBackdrop(v *visit) error {
	plot := &p.Past.plot
	governed := map[time.Time]bool{}
	for _, point := range plot.Points {
		if point.TxKbps != nil || point.Gap {
			governed[point.Time] = true
		}
	}
	governedThroughout := len(governed) > 0 && len(governed) == len(plot.Points)
	noHistoryKept := plot.From.Equal(plot.To)
	if governedThroughout || noHistoryKept {
		return nil
	}

	tenants, err := p.tenants(v)
	if err != nil {
		return err
	}
	query := client.HistoryQuery{
		By:     wire.ByTenant,
		Period: client.Period{From: plot.From, To: plot.To},
		Step:   time.Duration(plot.Step) * time.Second,
	}
	sums := map[time.Time]rdma.Kbps{}
	for _, tenant := range tenants {
		query.Tenant = &tenant
		history, err := v.api.History(v.ctx, query, client.Page{Limit: 1})
		if err != nil {
			return err
		}
		for _, item := range history.Items {
			for _, point := range item.Points {
				if point.TxKbps != nil && !governed[point.Time] {
					sums[point.Time] += *point.TxKbps
				}
			}
		}
	}

	for at, sum := range sums {
		plot.Backdrop = append(plot.Backdrop, wire.Point{Time: at, TxKbps: &sum})
	}
	slices.SortFunc(plot.Backdrop, func(a, b wire.Point) int { return a.Time.Compare(b.Time) })
	if len(plot.Backdrop) > 0 {
		p.Past.Backdrop = tenants
	}
	return nil
}

// tenants names the busiest tenants in the policy's history. While the history has none, it names those whose
// QPs the policy wins now.
func (p *policyView) tenants(v *visit) (names []string, err error) {
	for _, part := range p.Past.Parts.Items {
		names = append(names, tenantName(part.Value))
	}
	if len(names) > 0 || p.Policy == nil {
		return names, nil
	}
	present, err := v.api.Usage(v.ctx, rdma.KeyTenant, client.Filter{Policy: p.Name}, client.Page{Limit: shortList})
	for _, usage := range present.Items {
		names = append(names, tenantName(usage.Value))
	}
	return names, err
}
