package core

import (
	"cmp"
	"slices"

	"qpacer/internal/plumbing/uptime"
	"qpacer/rdma"
)

// Discovered takes in the host's present devices. A new one has no QPs until it is listed.
func (h *Host) Discovered(now uptime.Instant, found []rdma.Device) {
	devices, unclaimed := recognise(found, slices.Concat(h.devices, h.absent))
	changed := false
	for i := range found {
		switch d := devices[i]; {
		case d == nil:
			devices[i] = newDevice(new(found[i]), h.config.Source.CanEnforce())
			changed = true
		case !found[i].Equal(d.description) || !slices.Contains(h.devices, d):
			d.describe(new(found[i]))
			changed = true
		}
	}
	h.absent = nil
	for _, d := range unclaimed {
		changed = changed || slices.Contains(h.devices, d)
		d.listings.failed = blindAfter
		nameTaken := slices.ContainsFunc(found, func(f rdma.Device) bool { return f.Name == d.description.Name })
		if len(d.qps) > 0 && len(h.absent) < maxAbsent && !nameTaken {
			h.absent = append(h.absent, d)
		} else {
			h.dropped += d.revision + 1
		}
	}
	slices.SortFunc(devices, func(a, b *device) int { return cmp.Compare(a.description.Name, b.description.Name) })
	h.devices = devices
	if changed {
		h.retarget(now)
	}
}

// maxAbsent is how many devices that have gone a host remembers.
const maxAbsent = 32

// recognise returns the known device for each description, or nil for a new one, and the known devices that are left over.
func recognise(found []rdma.Device, known []*device) (devices, unclaimed []*device) {
	devices = make([]*device, len(found))
	unclaimed = known
	// Names go first, as functions of one card may share a GUID.
	for _, same := range []func(a, b *rdma.Device) bool{sameName, sameCard} {
		for i := range found {
			at := slices.IndexFunc(unclaimed, func(d *device) bool { return same(&found[i], d.description) })
			if devices[i] == nil && at >= 0 {
				devices[i] = unclaimed[at]
				unclaimed = slices.Delete(unclaimed, at, at+1)
			}
		}
	}
	return devices, unclaimed
}

func sameName(a, b *rdma.Device) bool {
	return a.Name == b.Name && a.Driver == b.Driver && !a.Replaces(*b)
}

func sameCard(a, b *rdma.Device) bool {
	return a.NodeGUID != "" && a.NodeGUID == b.NodeGUID && a.Driver == b.Driver
}
