package cli

import (
	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/wire"
)

// pages gets one page of one of the API's lists.
type pages[T any] = func(client.Page) (wire.List[T], error)

// fetchList shows a list: all of it, or with a limit its first items.
func fetchList[T any](r *remote, noun string, limit uint, list pages[T], table func([]T) *terminal.Table) error {
	var items []T
	var note string
	defer func() { r.writeNote(note) }()
	if limit > 0 && limit < wire.MaxPageSize {
		list = inPagesOf(int(limit)+1, list) // one more shows whether any are left out
	}
	for item, err := range client.All(keepingNote(list, &note)) {
		if err != nil {
			return err
		}
		if limit > 0 && uint(len(items)) == limit {
			// Deferred, so that it follows the list.
			defer r.stderr.Printf("There are more %s: --limit 0 shows them all.\n", noun)
			break
		}
		items = append(items, item)
	}
	return showList(r, noun, items, table)
}

// inPagesOf wraps a list so that it asks for pages of one size.
func inPagesOf[T any](size int, list pages[T]) pages[T] {
	return func(page client.Page) (wire.List[T], error) {
		page.Limit = size
		return list(page)
	}
}

func (r *remote) policies(owner string) pages[wire.Policy] {
	return func(page client.Page) (wire.List[wire.Policy], error) { return r.api.Policies(r.ctx, owner, page) }
}

func (r *remote) hosts(page client.Page) (wire.List[wire.Host], error) {
	return r.api.Hosts(r.ctx, page)
}

func (r *remote) tokens(page client.Page) (wire.List[wire.Token], error) {
	return r.api.Tokens(r.ctx, page)
}

func (r *remote) devices(selector string) pages[wire.Device] {
	return func(page client.Page) (wire.List[wire.Device], error) { return r.api.Devices(r.ctx, selector, page) }
}

func (r *remote) qps(filter client.Filter) pages[wire.QP] {
	return func(page client.Page) (wire.List[wire.QP], error) { return r.api.QPs(r.ctx, filter, page) }
}

func (r *remote) usage(by string, filter client.Filter) pages[wire.Usage] {
	return func(page client.Page) (wire.List[wire.Usage], error) { return r.api.Usage(r.ctx, by, filter, page) }
}

func (r *remote) pools(name string) pages[wire.Pool] {
	return func(page client.Page) (wire.List[wire.Pool], error) { return r.api.Pools(r.ctx, name, page) }
}

func (r *remote) grants(name string) pages[wire.HostGrant] {
	return func(page client.Page) (wire.List[wire.HostGrant], error) { return r.api.Grants(r.ctx, name, page) }
}
