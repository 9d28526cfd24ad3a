package fleet

import (
	"maps"
	"slices"

	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/wire"
)

// lingers reports whether the group's QPs carry the limit of a policy that no longer matches them. A
// QP that is in no state to take a rate sends nothing, and loses the limit when it next can.
func lingers(group *stream.QPGroup) bool {
	if group.Shaper.AppliedPolicy == "" || group.Shaper.Reason == policy.QPState {
		return false
	}
	for standing := range group.Standings {
		if standing.Policy == group.Shaper.AppliedPolicy {
			return false
		}
	}
	return true
}

// Holders returns the hosts that hold the named policy's limit, or may, where it no longer applies.
// The policy may have been deleted.
func (s *Snapshot) Holders(name string) (holders []wire.Holder) {
	for _, h := range s.Hosts {
		// The policy no longer selects the host, and the host has not said that it has let the policy go.
		unconfirmed := h.holds(name) && !h.Desires(name) && !h.excused
		if !unconfirmed && h.lingering[name] == 0 {
			continue
		}

		holder := wire.Holder{Policy: name, Host: h.Name, Devices: []string{}}
		holder.Reason, holder.Message = h.whyItHolds(unconfirmed)
		for _, d := range h.Devices {
			if qps := d.qpsHolding(name, unconfirmed); qps > 0 {
				holder.QPs += qps
				holder.Devices = append(holder.Devices, d.Name)
			}
		}
		holders = append(holders, holder)
	}
	return holders
}

// whyItHolds says why the host still has a limit that no longer applies.
func (h *Host) whyItHolds(unconfirmed bool) (reason wire.HolderReason, message string) {
	switch {
	case h.Drained():
		return wire.HolderMaintenance, "the host is away for maintenance. Unless it is off, it keeps the limit until it is back or the policy's ttl ends"
	case !h.Connected():
		return wire.HolderDisconnected, "the host is cut off, and keeps the limit until it is back or the policy's ttl ends"
	case !h.Vouches() || h.Withheld():
		return wire.HolderUnverified, "the host's reports cannot be trusted: see its findings"
	case unconfirmed:
		return wire.HolderWaiting, "the host has yet to confirm that the limit is lifted"
	}
	return wire.HolderDeviceError, "the device has not taken the change, and is being retried"
}

// qpsHolding counts the QPs that keep the named policy's limit where it no longer applies. While the host has not
// confirmed the change, those are all that have the limit.
func (d *Device) qpsHolding(name string, unconfirmed bool) (qps int) {
	for i := range d.Table.Groups {
		group := &d.Table.Groups[i]
		if group.Shaper.AppliedPolicy == name && (unconfirmed || lingers(group)) {
			qps += group.QPNs.Len()
		}
	}
	return qps
}

// Removed returns the names, in order, of the policies that do not exist and may still have holders.
func (s *Snapshot) Removed() []string {
	names := map[string]bool{}
	earlierSets := map[*stream.List]bool{}
	for _, h := range s.Hosts {
		for name := range h.lingering {
			names[name] = true
		}
		if !h.Current() {
			earlierSets[h.MayHold] = true
		}
	}
	for set := range earlierSets {
		for _, name := range set.Entries() {
			names[name] = true
		}
	}
	maps.DeleteFunc(names, func(name string, _ bool) bool { return name == "" || s.Policy(name) != nil })
	return slices.Sorted(maps.Keys(names))
}
