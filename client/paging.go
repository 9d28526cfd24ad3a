package client

import (
	"iter"

	"qpacer/wire"
)

// Page asks for part of a list. The zero Page is the first, of the server's default size.
type Page struct {
	Limit  int
	Cursor string
}

// All yields every item of a list, fetching a page at a time. If a page fails, All yields its error and ends.
func All[T any](list func(Page) (wire.List[T], error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		page := Page{Limit: wire.MaxPageSize}
		for {
			fetched, err := list(page)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range fetched.Items {
				if !yield(item, nil) {
					return
				}
			}
			if fetched.Next == "" {
				return
			}
			page.Cursor = fetched.Next
		}
	}
}

// Collect returns every item of a list.
func Collect[T any](list func(Page) (wire.List[T], error)) ([]T, error) {
	items := []T{}
	for item, err := range All(list) {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
