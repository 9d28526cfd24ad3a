package web

import (
	"cmp"
	"html/template"
	"net/url"
	"time"

	"qpacer/client"
	"qpacer/internal/plumbing/field"
	"qpacer/internal/timespec"
	"qpacer/wire"
)

const day = timespec.Day

// ranges are those that a page offers, each up to the present.
var ranges = []struct {
	key, label string
	length     time.Duration
}{
	{"15m", "15 min", 15 * time.Minute}, {"1h", "1 h", time.Hour}, {"6h", "6 h", 6 * time.Hour},
	{"24h", "24 h", day}, {"7d", "7 d", 7 * day}, {"30d", "30 d", 30 * day}, {"90d", "90 d", 90 * day},
}

// shortestRangeOver returns the key of the shortest range that reaches back so far, or else of the longest.
func shortestRangeOver(age time.Duration) string {
	for _, offer := range ranges {
		if offer.length >= age {
			return offer.key
		}
	}
	return ranges[len(ranges)-1].key
}

// rangeParams are the query parameters that a change of range drops: those that give the range, and the cursors
// of the lists that depend on it. An old cursor would hide the start of the new range's list.
var rangeParams = []string{"range", "from", "to", "events", "tenants", "parts"}

// timeRange is the time that a page shows: one of ranges, or from and to as they were typed or dragged.
type timeRange struct {
	client.Period
	// Params carry it to another page.
	Params url.Values
	// Error is set where the address has a range that cannot be read. The page then has its default one.
	Error *wire.Problem

	// Widened is set where the history's steps have made Period noticeably longer than was asked.
	Widened bool

	Choices            []rangeChoice
	TypedFrom, TypedTo string
	// Kept is what the address keeps when the range changes.
	Kept url.Values
}

// rangeChoice is a link to the same page with one of ranges.
type rangeChoice struct {
	Label, Link string
	Current     bool
}

// Fixed reports whether the range has an end of its own, and not the present.
func (r timeRange) Fixed() bool { return !r.To.IsZero() }

// Query is the range as an address's query.
func (r timeRange) Query() template.URL { return template.URL(r.Params.Encode()) }

// cover sets a fixed range to the time that a history's figures cover, which is in whole steps.
func (r *timeRange) cover(history wire.History) {
	if !r.Fixed() || history.From.Equal(history.To) {
		return
	}
	const finestStep = 10 * time.Second
	startsEarlier := r.From.Sub(history.From) >= finestStep
	endsLater := history.To.Sub(r.To) >= finestStep
	if startsEarlier || endsLater {
		r.Widened = true
	}
	r.Period = client.Period{From: history.From, To: history.To}
}

// timeRange reads the address's range. fallback is the key of the page's default one.
func (v *visit) timeRange(fallback string) timeRange {
	now := time.Now().UTC()
	r, err := parseRange(cmp.Or(v.query("range"), fallback), v.query("from"), v.query("to"), now)
	if err != nil {
		r, _ = parseRange(fallback, "", "", now)
		r.Error = wire.InvalidRequest.Wrap(err)
	}
	r.TypedFrom = v.query("from")
	r.TypedTo = v.query("to")

	r.Kept = v.r.URL.Query()
	for _, param := range rangeParams {
		r.Kept.Del(param)
	}
	for _, offer := range ranges {
		r.Kept.Set("range", offer.key)
		link := v.r.URL.EscapedPath() + "?" + r.Kept.Encode()
		r.Choices = append(r.Choices, rangeChoice{Label: offer.label, Link: link, Current: r.Params.Get("range") == offer.key})
	}
	r.Kept.Del("range")
	return r
}

// parseRange reads a range as typed. With no from, it is the day or month that to names, or else reaches back by length.
func parseRange(length, from, to string, now time.Time) (timeRange, error) {
	if from == "" && timespec.IsWholeDays(to, now) {
		from = to
	}
	period, err := timespec.ParsePeriod(from, to, now)
	if err != nil {
		return timeRange{}, err
	}
	r := timeRange{Period: client.Period(period), Params: url.Values{}}
	if from == "" {
		back, err := timespec.ParseDuration(length)
		if err != nil {
			return timeRange{}, field.In("range", err)
		}
		r.From = cmp.Or(r.To, now).Add(-back)
	}

	switch {
	case from == "" && to == "":
		r.Params.Set("range", length)
	case to == "":
		r.Params.Set("from", from)
	default:
		// As instants, which mean the same on a page with another default, and tomorrow.
		r.Params.Set("from", r.From.UTC().Format(time.RFC3339))
		r.Params.Set("to", r.To.UTC().Format(time.RFC3339))
	}
	return r, nil
}
