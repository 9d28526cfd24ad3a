package api

import (
	"cmp"
	"strings"

	"qpacer/control/query"
	"qpacer/rdma"
	"qpacer/store/record"
)

func (c *call) misses() query.Misses {
	return query.Misses{Snapshot: c.snapshot, Tenant: c.caller.Tenant}
}

// deviceSelectorText is the parameter device_selector, where HOST and HOST/DEVICE stand for their selectors.
func (c *call) deviceSelectorText() string {
	text := c.String("device_selector")
	return cmp.Or(c.misses().PlaceSelector(text), text)
}

// placeFilter reads the parameter host, which may name one of its devices too, as rows show them.
func (c *call) placeFilter() record.DeviceKey {
	text := c.String("host")
	host, device, hasDevice := strings.Cut(text, "/")
	if text != "" && rdma.CheckName(host) != nil || hasDevice && rdma.CheckName(device) != nil {
		c.Refuse("host", "%.80q is not a host or a device: give a name such as gpu-1 or gpu-1/bnxt_re0", text)
	}
	return record.DeviceKey{Host: host, Name: device}
}

// whyNoDevice is the note for a device_selector that may have picked none.
func (c *call) whyNoDevice() string {
	misses := c.misses()
	text := strings.TrimSpace(c.String("device_selector"))
	host, device, hasDevice := strings.Cut(text, "/")
	note := misses.OfDeviceSelector(c.deviceSelectorText())
	if hasDevice && misses.PlaceSelector(text) != "" {
		return cmp.Or(misses.OfPlace(record.DeviceKey{Host: host, Name: device}), note)
	}
	return note
}

// whyNoQP is the note for a filter that picked none.
func (c *call) whyNoQP(filter query.Filter) string {
	misses := c.misses()
	note := cmp.Or(misses.OfQPSelector(c.String("qp_selector")), c.whyNoDevice(), misses.OfPolicy(filter.Policy))
	if note == "" && filter.Label.Key != "" {
		return misses.OfLabel(filter.Label.Key)
	}
	return note
}
