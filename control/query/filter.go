package query

import (
	"iter"
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// Filter picks QPs. The zero Filter picks them all.
type Filter struct {
	// Tenant, unless it is "", is the caller, who may see only its own QPs.
	Tenant  string
	Devices rules.DeviceSelector
	QPs     rules.QPSelector
	// Only, if set, is the one device to look at.
	Only *record.DeviceKey
	// Policy picks the QPs that its status counts as won. With it, Status is how that policy fares on the QP,
	// which may be overridden; without it, Status is the QP's own.
	Policy string
	Status policy.Status
	// Label, unless its Key is "", picks the QPs that usage by that key sums under its Value.
	Label struct{ Key, Value string }
}

// devices yields those that may have such QPs, in order, from a key on. Their groups have the labels that the
// filter looks at, and any others that are asked for.
func (f *Filter) devices(snapshot *fleet.Snapshot, from record.DeviceKey, labels ...string) iter.Seq[Located] {
	labels = append(f.QPs.Keys(), labels...)
	if f.Label.Key != "" {
		labels = append(labels, f.Label.Key)
	}
	slices.Sort(labels)
	return func(yield func(Located) bool) {
		hosts := snapshot.SeenBy(f.Tenant).HostsFrom(from.Host)
		if f.Only != nil {
			hosts = []*fleet.Host{snapshot.Host(f.Only.Host)}
		}
		for _, h := range hosts {
			// A tenant is not told that a host does not exist, so Only may name none.
			if h == nil || !f.mayKeep(h) {
				continue
			}
			for _, d := range h.Devices {
				isBeforeStart := h.Name == from.Host && d.Name < from.Name
				if isBeforeStart || !f.keepsDevice(d) {
					continue
				}
				if !yield(Located{h, d.Unfolded(labels)}) {
					return
				}
			}
		}
	}
}

func (f *Filter) keepsDevice(d *fleet.Device) bool {
	if f.Only != nil && d.DeviceKey != *f.Only {
		return false
	}
	// A policy's status counts no QP of a device that has no agent.
	if f.Policy != "" && !d.Source.HasAgent() {
		return false
	}
	return f.Devices.Matches(&d.Target)
}

// mayKeep is a quick test by which a host that has none of the QPs is skipped.
func (f *Filter) mayKeep(h *fleet.Host) bool {
	if f.Policy != "" {
		_, counted := h.Tally[f.Policy]
		return counted
	}
	return f.Status == "" || h.Has(f.Status)
}

// keepsOn is keeps with the test of Label, which needs the groups' device.
func (f *Filter) keepsOn(d Located) func(*stream.QPGroup) bool {
	return func(group *stream.QPGroup) bool {
		return f.keeps(group) && (f.Label.Key == "" || d.labelOf(group, f.Label.Key) == f.Label.Value)
	}
}

// labelOf returns a group's own value of a label, or failing that its device's.
func (l Located) labelOf(group *stream.QPGroup, key string) string {
	value, found := ownLabel(group, key)
	if !found {
		value, _ = l.Target.Lookup(key)
	}
	return value
}

func ownLabel(group *stream.QPGroup, key string) (value string, found bool) {
	if key == rdma.KeyType {
		return string(group.Type), true
	}
	return group.Labels.Lookup(key)
}

// keeps reports whether the filter picks a group's QPs, leaving Label aside.
func (f *Filter) keeps(group *stream.QPGroup) bool {
	return (f.Tenant == "" || group.Tenant() == f.Tenant) && f.keepsStatus(group) && f.QPs.Matches(&group.Class)
}

func (f *Filter) keepsStatus(group *stream.QPGroup) bool {
	if f.Policy == "" {
		return f.Status == "" || group.Shaper.Status == f.Status
	}
	for standing := range group.Standings {
		if standing.Policy == f.Policy {
			return standing.Status == f.Status || f.Status == "" && standing.Status != policy.Overridden
		}
	}
	return false
}

// Devices returns up to limit of those that a selector picks, in order, after a key.
func Devices(snapshot *fleet.Snapshot, selector rules.DeviceSelector, after record.DeviceKey, limit int) (devices []Located) {
	for d := range (&Filter{Devices: selector}).devices(snapshot, after) {
		if d.DeviceKey == after {
			continue
		}
		devices = append(devices, d)
		if len(devices) == limit {
			break
		}
	}
	return devices
}
