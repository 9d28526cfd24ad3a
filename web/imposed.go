package web

import (
	"qpacer/client"
	"qpacer/wire"
)

// imposedView is an operator's policy as a tenant may see it: by what it did to that tenant's QPs.
type imposedView struct {
	Name string
	// QPs is how many of the tenant's QPs it holds now.
	QPs  int
	Past pastView
}

func showImposedPolicy(v *visit, name string) (err error) {
	view := imposedView{Name: name}
	held, err := v.sumUsage(client.Filter{Policy: name})
	if err != nil {
		return err
	}
	view.QPs = held.QPs
	fallback := "1h"
	if view.QPs == 0 {
		fallback = "7d"
	}
	view.Past, err = v.past(client.HistoryQuery{By: wire.ByPolicy, Policy: name}, fallback)
	if err != nil {
		return err
	}
	return render(v, imposedPage, statusOf(view.Past.Range.Error), view)
}
