package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"qpacer/control/query"
	"qpacer/internal/history"
	"qpacer/internal/rules"
	"qpacer/internal/timespec"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// These read the query parameters by which several routes narrow their lists.

// qpFilter reads the parameters that pick QPs on any device.
func (c *call) qpFilter() query.Filter {
	selector, err := rules.ParseQPSelector(c.String("qp_selector"))
	c.Check(err)
	filter := query.Filter{QPs: selector, Tenant: c.caller.Tenant}
	filter.Policy = c.policyFilter()

	if label := c.String("label"); label != "" {
		key, value, hasValue := strings.Cut(label, "=")
		if !hasValue || rdma.CheckLabelKey(key) != nil {
			c.Refuse("label", "%.80q is not a label: write a key and its value, such as tenant=train", label)
		}
		filter.Label.Key = key
		filter.Label.Value = value
	}

	filter.Status = policy.Status(strings.ToLower(c.String("status")))
	switch {
	case filter.Status == "":
	case filter.Status == policy.Overridden:
		if filter.Policy == "" {
			c.Refuse("status", "only a policy is overridden: name one too")
		}
	case !slices.Contains(policy.QPStatuses, filter.Status):
		c.Refuse("status", "%.40q is not a QP's status: use one of %s", filter.Status, rdma.Join(policy.QPStatuses))
	}
	return filter
}

// deviceSelector reads and parses the parameter device_selector.
func (c *call) deviceSelector() rules.DeviceSelector {
	selector, err := rules.ParseDeviceSelector(c.deviceSelectorText())
	c.Check(err)
	return selector
}

// deviceSelectorText reads the parameter device_selector. If that is just HOST or HOST/DEVICE, it returns the selector for it.
func (c *call) deviceSelectorText() string {
	text := c.String("device_selector")
	return cmp.Or(c.misses().PlaceSelector(text), text)
}

// placeFilter reads the parameter host, which is HOST or HOST/DEVICE. What it leaves out is empty in the key.
func (c *call) placeFilter() record.DeviceKey {
	text := c.String("host")
	host, device, hasDevice := strings.Cut(text, "/")
	badHost := text != "" && rdma.CheckName(host) != nil
	badDevice := hasDevice && rdma.CheckName(device) != nil
	if badHost || badDevice {
		c.Refuse("host", "%.80q is not a host or a device: give a name such as gpu-1 or gpu-1/bnxt_re0", text)
	}
	return record.DeviceKey{Host: host, Name: device}
}

// instant reads a time, which is zero if it is left out.
func (c *call) instant(param string) time.Time {
	text := c.String(param)
	if text == "" {
		return time.Time{}
	}
	t, err := timespec.ParseInstant(text)
	if err != nil {
		c.Refuse(param, "%v", err)
	}
	return t
}

// timeRange reads from and to. Either is zero if it is left out.
func (c *call) timeRange() (from, to time.Time) {
	from = c.instant("from")
	to = c.instant("to")
	if !to.IsZero() && to.Before(from) {
		c.Refuse("to", "%s is before from: give a later time", to.Format(time.RFC3339))
	}
	return from, to
}

// openSpan reads from and to, which are the beginning and the end of time if left out.
func (c *call) openSpan() history.Span {
	from, to := c.timeRange()
	if to.IsZero() {
		to = time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return history.Span{From: history.At(from), To: history.At(to)}
}
