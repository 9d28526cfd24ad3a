package web

import (
	"cmp"

	"qpacer/client"
	"qpacer/wire"
)

// eventsView is the page that lists events. Error is a mistake in the filter.
type eventsView struct {
	client.EventFilter
	Range  timeRange
	Error  *wire.Problem
	Events paged[wire.Event]
}

func listEvents(v *visit) (err error) {
	view := eventsView{Range: v.timeRange("24h")}
	view.EventFilter = client.EventFilter{Period: view.Range.Period, Kind: v.query("kind"), Host: v.query("host"), Policy: v.query("policy")}
	view.Events, err = fetchPage(v, "events", longList, func(page client.Page) (wire.List[wire.Event], error) {
		return v.api.Events(v.ctx, view.EventFilter, page)
	})
	view.Error, err = badFilter(err)
	if err != nil {
		return err
	}
	return render(v, eventsPage, statusOf(cmp.Or(view.Error, view.Range.Error)), view)
}
