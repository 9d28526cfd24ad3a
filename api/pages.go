package api

import (
	"qpacer/internal/plumbing/httpx"
	"qpacer/store"
	"qpacer/wire"
)

// maxPageShares ends a page of policies at about the size at which the store ends one of their revisions.
const maxPageShares = 40_000

// storedPage answers with a page that may have been cut short for its size.
func storedPage[T any](page httpx.Page, found store.Page[T], key func(T) string) wire.List[T] {
	list := wire.List[T]{Items: append([]T{}, found.Items...)}
	if found.More {
		list.Next = page.Cursor(key(found.Items[len(found.Items)-1]))
	}
	return list
}
