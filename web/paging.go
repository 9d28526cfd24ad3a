package web

import (
	"strings"

	"qpacer/client"
	"qpacer/wire"
)

// Rows to a page: of a list that has the screen to itself, and of one that shares it.
const (
	longList  = 50
	shortList = 10
)

// The API's cursors lead only forward, so a page's address holds the trail of cursors that led to it. The
// first page's cursor is "". maxTrail keeps the address short: it is how often Previous can be pressed in a row.
const (
	trailSeparator = "~"
	maxTrail       = 20
)

// paged is part of a list, with links to other parts. A link is "" where it would lead nowhere new.
type paged[T any] struct {
	wire.List[T]
	FirstLink, PreviousLink, NextLink string
}

// fetchPage gets part of one of the page's lists. section is the id of the list's element, to which its
// links scroll, and the name of the query parameter that holds its trail.
func fetchPage[T any](v *visit, section string, rows int, list func(client.Page) (wire.List[T], error)) (p paged[T], err error) {
	trail := strings.Split(v.query(section), trailSeparator)
	cursor := trail[len(trail)-1]
	p.List, err = list(client.Page{Limit: rows, Cursor: cursor})

	// A later page that has emptied must not pass for an empty list, so the first page takes its place.
	isEmpty := err == nil && len(p.Items) == 0
	isRefused := client.Is(err, wire.InvalidRequest)
	if cursor != "" && (isEmpty || isRefused) {
		trail = []string{""}
		cursor = ""
		p.List, err = list(client.Page{Limit: rows})
	}

	link := func(trail []string) string {
		recent := trail[max(0, len(trail)-maxTrail-1):]
		return v.linkWith(section, strings.Join(recent, trailSeparator)) + "#" + section
	}
	if len(trail) > 1 {
		p.PreviousLink = link(trail[:len(trail)-1])
	}
	first := link(nil)
	if cursor != "" && p.PreviousLink != first {
		p.FirstLink = first
	}
	if p.Next != "" {
		p.NextLink = link(append(trail, p.Next))
	}
	return p, err
}

// linkWith returns this page's address with one query parameter changed, or with "" removed.
func (v *visit) linkWith(param, value string) string {
	target := *v.r.URL
	query := v.r.URL.Query()
	query.Del(param)
	if value != "" {
		query.Set(param, value)
	}
	target.RawQuery = query.Encode()
	return target.RequestURI()
}
