package api

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"qpacer/internal/plumbing/httpx"
	"qpacer/store"
	"qpacer/store/record"
	"qpacer/wire"
)

// A list is sent in pages. A page's cursor says where the next begins: after a key, below a number, or at a position.

// numberAfter reads the cursor of a list that runs from the highest number down.
func (c *call) numberAfter(page httpx.Page) int64 {
	if page.After == "" {
		return math.MaxInt64
	}
	number, err := strconv.ParseInt(page.After, 10, 64)
	if err != nil || number < 0 {
		c.BadCursor()
	}
	return number
}

// positionAfter reads the cursor of a list that is not sorted by a key. Its cursor counts the items before the page.
func (c *call) positionAfter(page httpx.Page) int {
	position, err := strconv.Atoi(cmp.Or(page.After, "0"))
	if err != nil || position < 0 {
		c.BadCursor()
	}
	return position
}

// deviceAfter reads the cursor of a list of devices.
func (c *call) deviceAfter(after string) record.DeviceKey {
	host, name, ok := strings.Cut(after, "/")
	if after != "" && !ok {
		c.BadCursor()
	}
	return record.DeviceKey{Host: host, Name: name}
}

// window returns the items of a sorted list that make a page. It adds the next item, if any, to show that more follow.
func window[T any](page httpx.Page, sorted []T, key func(T) string) []T {
	compare := func(item T, after string) int { return strings.Compare(key(item), after) }
	start, found := slices.BinarySearchFunc(sorted, page.After, compare)
	if found && page.After != "" {
		start++
	}
	end := min(len(sorted), start+page.Limit+1)
	return sorted[start:end]
}

// pageOf cuts a page from a whole sorted list.
func pageOf[T any](page httpx.Page, sorted []T, key func(T) string) wire.List[T] {
	return httpx.Paged(page, window(page, sorted, key), key)
}

// pageAt cuts a page from a whole list, at a position.
func pageAt[T any](page httpx.Page, items []T, position int) wire.List[T] {
	rest := items[min(position, len(items)):]
	nextPosition := func(T) string { return strconv.Itoa(position + page.Limit) }
	return httpx.Paged(page, rest, nextPosition)
}

// storedPage makes a list of a page that says itself whether more follow, as it may have been cut short for its size.
func storedPage[T any](page httpx.Page, found store.Page[T], key func(T) string) wire.List[T] {
	list := wire.List[T]{Items: append([]T{}, found.Items...)}
	if found.More {
		last := found.Items[len(found.Items)-1]
		list.Next = page.Cursor(key(last))
	}
	return list
}

// converted returns a page with each item converted, and the same cursor.
func converted[From, To any](list wire.List[From], convert func(From) To) wire.List[To] {
	items := make([]To, len(list.Items))
	for i, item := range list.Items {
		items[i] = convert(item)
	}
	return wire.List[To]{Items: items, Next: list.Next}
}
