package api

import (
	"cmp"
	"strings"

	"qpacer/control/query"
	"qpacer/store/record"
)

// An empty list may carry a note that says why nothing matched, such as a misspelt label.

// misses returns what words those notes, from only what the caller may see.
func (c *call) misses() query.Misses {
	return query.Misses{Snapshot: c.snapshot, Tenant: c.caller.Tenant}
}

// whyNoDevice returns a note if device_selector picks no device, or else "".
func (c *call) whyNoDevice() string {
	misses := c.misses()
	text := strings.TrimSpace(c.String("device_selector"))
	host, device, hasDevice := strings.Cut(text, "/")
	note := misses.OfDeviceSelector(c.deviceSelectorText())

	// A selector written as HOST/DEVICE is best explained by which of the two does not exist.
	namesDevice := hasDevice && misses.PlaceSelector(text) != ""
	if namesDevice {
		return cmp.Or(misses.OfPlace(record.DeviceKey{Host: host, Name: device}), note)
	}
	return note
}

// whyNoQP returns the note for a filter that picked no QP: the first cause that it finds, or "".
func (c *call) whyNoQP(filter query.Filter) string {
	misses := c.misses()
	note := cmp.Or(misses.OfQPSelector(c.String("qp_selector")), c.whyNoDevice(), misses.OfPolicy(filter.Policy))
	if note == "" && filter.Label.Key != "" {
		return misses.OfLabel(filter.Label.Key)
	}
	return note
}
