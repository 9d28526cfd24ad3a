package web

import (
	"qpacer/client"
	"qpacer/wire"
)

// Rows to a page: of a list that has the screen to itself, and of one that shares it.
const (
	longList  = 50
	shortList = 10
)

// paged is part of a list, with links to other parts. A link is "" where it would lead nowhere new.
type paged[T any] struct {
	Items       []T
	First, Next string
}

// fetchPage gets the part of a list whose cursor is in the named query parameter. Each list on a page has its own.
func fetchPage[T any](v *visit, param string, rows int, list func(client.Page) (wire.List[T], error)) (paged[T], error) {
	cursor := v.query(param)
	found, err := list(client.Page{Limit: rows, Cursor: cursor})
	p := paged[T]{Items: found.Items}
	if cursor != "" {
		p.First = v.linkWith(param, "")
	}
	if found.Next != "" {
		p.Next = v.linkWith(param, found.Next)
	}
	return p, err
}

// linkWith returns this page's address with one query parameter changed, or with "" removed.
func (v *visit) linkWith(param, value string) string {
	target, query := *v.r.URL, v.r.URL.Query()
	if query.Del(param); value != "" {
		query.Set(param, value)
	}
	target.RawQuery = query.Encode()
	return target.RequestURI()
}
