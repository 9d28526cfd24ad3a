package web

import (
	"net/url"
	"slices"

	"qpacer/client"
	"qpacer/rdma"
	"qpacer/wire"
)

// A row of the fleet's usage counts the QPs that have a label, and those that lack its key on a device that
// has it. One pair of selectors cannot pick both, so a row has up to two parts.

// rowPart is some of a row's QPs, with the selectors that pick just those.
type rowPart struct {
	client.Filter
	Usage wire.Usage
	// Inherited is set for the QPs that take the label from their device or host.
	Inherited bool
}

var errNoRow = wire.InvalidRequest.Errorf("this link names no label and value: start again from the fleet")

// rowParts returns the parts of a row that have QPs, or an error if none has.
func (v *visit) rowParts(by, value string) (parts []rowPart, err error) {
	if rdma.CheckLabelKey(by) != nil || rdma.CheckName(value) != nil {
		return nil, errNoRow
	}
	for _, part := range possibleParts(by, value) {
		part.Usage, err = v.sumUsage(part.Filter)
		if err != nil {
			return nil, err
		}
		if part.Usage.QPs > 0 {
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 {
		return nil, wire.NotFound.Errorf("no QP has the label %s=%s now", by, value)
	}
	return parts, nil
}

// possibleParts returns the parts that a row can have, with the QPs that carry the label themselves first.
func possibleParts(by, value string) []rowPart {
	label := by + "=" + value
	own := rowPart{Filter: client.Filter{QPSelector: label}}
	switch {
	case by == rdma.KeyType:
		return []rowPart{own}
	case slices.Contains(rdma.DeviceKeys, by): // which no QP can have
		return []rowPart{{Filter: client.Filter{DeviceSelector: label}, Inherited: true}}
	}
	return []rowPart{own, {Filter: client.Filter{QPSelector: "!" + by, DeviceSelector: label}, Inherited: true}}
}

// listLabelled leads from a row to the list of its QPs. Where one pair of selectors picks them all, it uses
// that pair, since the user can edit selectors.
func listLabelled(v *visit) error {
	by := v.query("by")
	value := v.query("value")
	query := url.Values{"label": {by + "=" + value}}
	if value != "" {
		parts, err := v.rowParts(by, value)
		if err != nil {
			return err
		}
		if len(parts) == 1 {
			query = url.Values{"qp_selector": {parts[0].QPSelector}, "device_selector": {parts[0].DeviceSelector}}
		}
	}
	return v.redirect("/ui/qps?" + query.Encode())
}
