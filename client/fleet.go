package client

import (
	"context"
	"net/http"
	"strconv"

	"qpacer/rdma"
	"qpacer/wire"
)

// Fleet counts the fleet.
func (c *Client) Fleet(ctx context.Context) (wire.Fleet, error) {
	return do[wire.Fleet](ctx, c, get(Page{}, nil, "fleet"))
}

// Findings lists what is wrong, critical first: on one host, or with "" on all.
func (c *Client) Findings(ctx context.Context, host string, page Page) (wire.List[wire.Finding], error) {
	return c.FilterFindings(ctx, FindingFilter{Host: host}, page)
}

// FindingFilter picks findings. The zero FindingFilter picks them all.
type FindingFilter struct {
	Host     string
	Code     wire.FindingCode
	Severity wire.Severity
}

// FilterFindings lists the findings that a filter picks, critical first.
func (c *Client) FilterFindings(ctx context.Context, filter FindingFilter, page Page) (wire.List[wire.Finding], error) {
	query := params{"host": filter.Host, "code": string(filter.Code), "severity": string(filter.Severity)}
	return do[wire.List[wire.Finding]](ctx, c, get(page, query, "findings"))
}

// Hosts lists hosts by name.
func (c *Client) Hosts(ctx context.Context, page Page) (wire.List[wire.Host], error) {
	return do[wire.List[wire.Host]](ctx, c, get(page, nil, "hosts"))
}

// Host returns one host.
func (c *Client) Host(ctx context.Context, name string) (wire.Host, error) {
	return do[wire.Host](ctx, c, get(Page{}, nil, "hosts", name))
}

// LabelHost sets a host's labels, and removes each label whose value is nil.
func (c *Client) LabelHost(ctx context.Context, name string, labels rdma.LabelPatch, options Options) (wire.Host, error) {
	return c.PatchHost(ctx, name, wire.HostChange{Labels: labels}, options)
}

// PatchHost changes a host's labels, or whether it is in maintenance.
func (c *Client) PatchHost(ctx context.Context, name string, change wire.HostChange, options Options) (wire.Host, error) {
	return do[wire.Host](ctx, c, write(http.MethodPatch, change, options, "hosts", name))
}

// DeleteHost forgets a host that is not connected.
func (c *Client) DeleteHost(ctx context.Context, name string) error {
	return c.delete(ctx, "hosts", name)
}

// Import stores what a real host's tools printed.
func (c *Client) Import(ctx context.Context, host string, output []byte, options Options) (wire.Imported, error) {
	r := request{method: http.MethodPost, path: []string{"hosts", host, "import"}, Options: options, body: output, contentType: "text/plain"}
	return do[wire.Imported](ctx, c, r)
}

// Devices lists the devices that a selector picks, by host and name.
func (c *Client) Devices(ctx context.Context, selector string, page Page) (wire.List[wire.Device], error) {
	return do[wire.List[wire.Device]](ctx, c, get(page, params{"device_selector": selector}, "devices"))
}

// Device returns one device.
func (c *Client) Device(ctx context.Context, host, name string) (wire.Device, error) {
	return do[wire.Device](ctx, c, get(Page{}, nil, "hosts", host, "devices", name))
}

// Declare creates or replaces a device that has no agent.
func (c *Client) Declare(ctx context.Context, host string, device rdma.Device, options Options) (wire.Device, error) {
	return do[wire.Device](ctx, c, write(http.MethodPut, device, options, "hosts", host, "devices", device.Name))
}

// LabelDevice sets a device's labels, and removes each label whose value is nil.
func (c *Client) LabelDevice(ctx context.Context, host, name string, labels rdma.LabelPatch, options Options) (wire.Device, error) {
	return c.PatchDevice(ctx, host, name, wire.DeviceChange{Labels: labels}, options)
}

// PatchDevice changes a device's labels, and merges into the capabilities of one that has no agent.
func (c *Client) PatchDevice(ctx context.Context, host, name string, change wire.DeviceChange, options Options) (wire.Device, error) {
	return do[wire.Device](ctx, c, write(http.MethodPatch, change, options, "hosts", host, "devices", name))
}

// DeleteDevice forgets a device that is not connected.
func (c *Client) DeleteDevice(ctx context.Context, host, name string) error {
	return c.delete(ctx, "hosts", host, "devices", name)
}

// Counters returns a device's counters.
func (c *Client) Counters(ctx context.Context, host, device string) (rdma.Counters, error) {
	return do[rdma.Counters](ctx, c, get(Page{}, nil, "hosts", host, "devices", device, "counters"))
}

// QueueDepth works out the depth of an NVMe over RDMA queue between two devices, each HOST/DEVICE.
func (c *Client) QueueDepth(ctx context.Context, initiator, target string, requested int, metadata bool) (rdma.QueueDepth, error) {
	query := params{"initiator": initiator, "target": target, "requested": strconv.Itoa(requested), "metadata": strconv.FormatBool(metadata)}
	return do[rdma.QueueDepth](ctx, c, get(Page{}, query, "nvme", "queue-depth"))
}
