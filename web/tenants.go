package web

import (
	"cmp"

	"qpacer/client"
	"qpacer/wire"
)

// tenantsView is the page that lists what each tenant sent in a range of time.
type tenantsView struct {
	Range   timeRange
	Tenants paged[wire.Series]
	// Scale is the length of the bars.
	Scale uint64
}

func listTenants(v *visit) (err error) {
	view := tenantsView{Range: v.timeRange("1h")}
	query := client.HistoryQuery{By: wire.ByTenant, Period: view.Range.Period}
	view.Tenants, err = v.totals("tenants", longList, query, &view.Range)
	if err != nil {
		return err
	}
	if len(view.Tenants.Items) > 0 {
		view.Scale = view.Tenants.Items[0].TxBytes
	}
	return render(v, tenantsPage, statusOf(view.Range.Error), view)
}

// tenantView is one tenant's page.
type tenantView struct {
	Name string
	// Labelled is false for the rows that stand for no one tenant.
	Labelled bool
	Past     pastView
}

func showTenant(v *visit) (err error) {
	view := tenantView{Name: v.r.PathValue("name")}
	view.Labelled = view.Name != wire.NoTenant && view.Name != wire.OtherTenants
	view.Past, err = v.past(client.HistoryQuery{By: wire.ByTenant, Tenant: &view.Name}, "1h")
	if err != nil {
		return err
	}

	var policies []string
	for _, part := range view.Past.Parts.Items {
		policies = append(policies, part.Value)
	}
	if err := view.Past.mark(v, policies...); err != nil {
		return err
	}
	return render(v, tenantPage, statusOf(view.Past.Range.Error), view)
}

func tenantName(value string) string { return cmp.Or(value, wire.NoTenant) }
