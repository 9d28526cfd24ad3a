package web

import (
	"qpacer/client"
	"qpacer/wire"
)

// revision is one row of a policy's history.
type revision struct {
	Stored wire.Revision
	// First marks the oldest revision, which has no Changes.
	First bool
	// Changes are from the revision before.
	Changes []difference
}

// revisions gets a page of a policy's history, newest first.
func (v *visit) revisions(name string, page client.Page) (wire.List[revision], error) {
	found, err := v.api.Revisions(v.ctx, name, page)
	list := wire.List[revision]{Next: found.Next}
	known := found.Items
	if found.Next != "" { // The last row is compared with the first revision of the next page.
		var earlier wire.List[wire.Revision]
		earlier, err = v.api.Revisions(v.ctx, name, client.Page{Limit: 1, Cursor: found.Next})
		known = append(known, earlier.Items...)
	}
	for i, stored := range found.Items {
		row := revision{Stored: stored, First: i+1 == len(known)}
		if !row.First {
			row.Changes = differences(known[i+1].Spec, stored.Spec)
		}
		list.Items = append(list.Items, row)
	}
	return list, err
}
