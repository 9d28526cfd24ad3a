package client

import (
	"context"
	"strconv"

	"qpacer/wire"
)

// Filter picks QPs. The zero Filter picks them all.
type Filter struct {
	Policy, Status, DeviceSelector, QPSelector string
	// Label, as KEY=VALUE, picks the QPs that Usage by that key sums under that value.
	Label string
}

func (f Filter) params() params {
	return params{"policy": f.Policy, "status": f.Status, "device_selector": f.DeviceSelector, "qp_selector": f.QPSelector, "label": f.Label}
}

// QPs lists the QPs that a filter picks, by host, device and number.
func (c *Client) QPs(ctx context.Context, filter Filter, page Page) (wire.List[wire.QP], error) {
	return do[wire.List[wire.QP]](ctx, c, get(page, filter.params(), "qps"))
}

// QP returns one QP.
func (c *Client) QP(ctx context.Context, host, device string, qpn uint32) (wire.QP, error) {
	return do[wire.QP](ctx, c, get(Page{}, nil, qpPath(host, device, qpn)...))
}

// Explain says why a QP has the limit that it has, and what holds it back.
func (c *Client) Explain(ctx context.Context, host, device string, qpn uint32) (wire.Explanation, error) {
	path := append(qpPath(host, device, qpn), "explain")
	return do[wire.Explanation](ctx, c, get(Page{}, nil, path...))
}

func qpPath(host, device string, qpn uint32) []string {
	return []string{"hosts", host, "devices", device, "qps", strconv.FormatUint(uint64(qpn), 10)}
}

// Usage sums the QPs that a filter picks by their value of a label, busiest first.
func (c *Client) Usage(ctx context.Context, by string, filter Filter, page Page) (wire.List[wire.Usage], error) {
	query := filter.params()
	query["by"] = by
	return do[wire.List[wire.Usage]](ctx, c, get(page, query, "usage"))
}
