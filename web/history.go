package web

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"qpacer/client"
	"qpacer/wire"
)

// pastView is one tenant's or one policy's history.
type pastView struct {
	Range timeRange
	// Total is nil where the range has no usage.
	Total *wire.Series
	// Note is the server's remark on a name that has never had any usage.
	Note string
	// Parts splits Total: a tenant's by policy, and a policy's by tenant.
	Parts  paged[wire.Series]
	Events paged[wire.Event]
	// Backdrop names the tenants whose traffic is drawn where a policy governed no QP.
	Backdrop []string
	plot     plotData
}

// plotData is what plot.js draws.
type plotData struct {
	From   time.Time    `json:"from"`
	To     time.Time    `json:"to"`
	Step   int64        `json:"step"`
	Points []wire.Point `json:"points"`
	// Backdrop has some of the times of Points.
	Backdrop []wire.Point `json:"backdrop"`
	// Live is the present, which the history has yet to reach.
	Live   *wire.Point  `json:"live"`
	Events []wire.Event `json:"events"`
}

// Plot returns the plot's data as JSON. The page puts it in an attribute, where html/template escapes it.
func (p pastView) Plot() (string, error) {
	text, err := json.Marshal(p.plot)
	return string(text), err
}

// Shaded reports whether the plot has a time in which a host was not heard from.
func (p pastView) Shaded() bool {
	return slices.ContainsFunc(p.plot.Points, func(point wire.Point) bool { return point.Gap })
}

// Banded reports whether the plot has a time in which some QPs had limits and others none.
func (p pastView) Banded() bool {
	isMixed := func(point wire.Point) bool { return point.OutsideKbps != nil }
	return slices.ContainsFunc(p.plot.Points, isMixed) || p.plot.Live != nil && isMixed(*p.plot.Live)
}

// plottedEvents is how many of a policy's events are marked.
const plottedEvents = 100

// past gets the history of the one series that a query picks.
func (v *visit) past(query client.HistoryQuery, fallbackRange string) (p pastView, err error) {
	p.Range = v.timeRange(fallbackRange)
	query.Period = p.Range.Period
	history, err := v.api.History(v.ctx, query, client.Page{Limit: 1})
	if err != nil {
		return p, err
	}
	p.plot = plotData{From: history.From, To: history.To, Step: history.StepSeconds}
	p.Note = history.Note
	if len(history.Items) > 0 {
		p.Total = &history.Items[0]
		p.plot.Points = history.Items[0].Points
	}

	if query.By == wire.ByTenant {
		query.By = wire.ByPolicy
	} else {
		query.By = wire.ByTenant
	}
	p.Parts, err = v.totals("parts", shortList, query, &p.Range)
	return p, err
}

// totals gets one page of a history's series, without their points. It sets r to the time that they cover.
func (v *visit) totals(section string, rows int, query client.HistoryQuery, r *timeRange) (paged[wire.Series], error) {
	query.TotalsOnly = true
	return fetchPage(v, section, rows, func(page client.Page) (wire.List[wire.Series], error) {
		history, err := v.api.History(v.ctx, query, page)
		if err == nil {
			r.cover(history)
		}
		return wire.List[wire.Series]{Items: history.Items, Next: history.Next}, err
	})
}

// mark puts some policies' events on the plot.
func (p *pastView) mark(v *visit, policies ...string) error {
	for _, name := range policies {
		if !v.canSee(name) {
			continue
		}
		events, err := v.api.Events(v.ctx, client.EventFilter{Period: p.Range.Period, Policy: name}, client.Page{Limit: plottedEvents})
		if err != nil {
			return err
		}
		p.plot.Events = append(p.plot.Events, events.Items...)
	}
	slices.SortStableFunc(p.plot.Events, func(a, b wire.Event) int { return b.Time.Compare(a.Time) })
	p.Events.Items = p.plot.Events[:min(len(p.plot.Events), shortList)]
	return nil
}

// addPast shows the last minutes of a policy that is in force, and for a removed one the time since its last revision.
func (p *policyView) addPast(v *visit) (err error) {
	var age time.Duration
	if p.Policy == nil && len(p.Revisions.Items) > 0 {
		age = time.Since(p.Revisions.Items[0].Stored.CreatedAt)
	}
	p.Past, err = v.past(client.HistoryQuery{By: wire.ByPolicy, Policy: p.Name}, shortestRangeOver(age))
	if err != nil {
		return err
	}

	if !p.Past.Range.Fixed() {
		p.Past.plot.Live = livePoint(p.Plot)
		if p.StaleQPs > 0 {
			p.Past.plot.Live.Gap = true
			// The present sum includes the silent hosts' limits, which the history's line leaves out.
			p.Past.plot.Live.LimitKbps = nil
		}
	}
	if err := p.addBackdrop(v); err != nil {
		return err
	}
	return p.Past.mark(v, p.Name)
}

// livePoint turns a legend's present values into a point like the history's. The legend lists what is sent
// within the limit before what is sent outside it.
func livePoint(legend []series) *wire.Point {
	point := &wire.Point{Time: time.Now()}
	for _, entry := range legend {
		switch {
		case entry.Kbps == nil:
		case entry.Kind == "granted" || entry.Kind == "limit":
			point.LimitKbps = cmp.Or(point.LimitKbps, entry.Kbps) // a budget's limits add up to what is granted
		case point.TxKbps == nil:
			point.TxKbps = entry.Kbps
		default:
			point.TxKbps = new(*point.TxKbps + *entry.Kbps)
			point.OutsideKbps = entry.Kbps
		}
	}
	return point
}
