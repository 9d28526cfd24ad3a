package httpx

import (
	"encoding/base64"
	"strings"

	"qpacer/wire"
)

// Page is a request for part of a list.
type Page struct {
	Limit int
	// After is the key of the last item before the page, or "" for the first page.
	After string
	// list names the collection. A cursor is "LIST:KEY" in base64.
	list string
}

// Page reads limit and cursor. list names the collection, so that another's cursor is refused.
func (q *Query) Page(list string) Page {
	limit := q.Int("limit", wire.DefaultPageSize, 1, wire.MaxPageSize)
	page := Page{Limit: limit, list: list}
	cursor := q.String("cursor")
	if cursor == "" {
		return page
	}

	text, err := base64.RawURLEncoding.DecodeString(cursor)
	after, ofThisList := strings.CutPrefix(string(text), list+":")
	hasKey := after != "" && isText(after)
	if err != nil || !ofThisList || !hasKey {
		q.BadCursor()
		return page
	}
	page.After = after
	return page
}

// BadCursor records that the page's key is not one of this list's.
func (q *Query) BadCursor() {
	q.Refuse("cursor", `this list did not give it out: pass an answer's "next" unchanged, or leave it out`)
}

// Paged makes a page of the items that follow page.After. Pass more than page.Limit where there are more.
func Paged[T any](page Page, items []T, key func(T) string) wire.List[T] {
	if len(items) <= page.Limit {
		return wire.List[T]{Items: append([]T{}, items...)} // never nil, so that none is [] in JSON
	}
	last := items[page.Limit-1]
	return wire.List[T]{Items: items[:page.Limit], Next: page.Cursor(key(last))}
}

// Cursor returns the cursor for the page of the same list that follows a key.
func (p Page) Cursor(after string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(p.list + ":" + after))
}
