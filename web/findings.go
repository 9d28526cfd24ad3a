package web

import (
	"qpacer/client"
	"qpacer/wire"
)

// findingsView is the page that lists findings. Error is a mistake in the filter.
type findingsView struct {
	client.FindingFilter
	Error    *wire.Problem
	Findings paged[wire.Finding]
}

func listFindings(v *visit) (err error) {
	view := findingsView{FindingFilter: client.FindingFilter{
		Host: v.query("host"), Code: wire.FindingCode(v.query("code")), Severity: wire.Severity(v.query("severity")),
	}}
	view.Findings, err = v.findings(view.FindingFilter, longList)
	view.Error, err = badFilter(err)
	if err != nil {
		return err
	}
	return render(v, findingsPage, statusOf(view.Error), view)
}

func (v *visit) findings(filter client.FindingFilter, rows int) (paged[wire.Finding], error) {
	return fetchPage(v, "findings", rows, func(page client.Page) (wire.List[wire.Finding], error) {
		return v.api.FilterFindings(v.ctx, filter, page)
	})
}
