package fleet

import (
	"slices"

	"qpacer/wire"
)

// QPsOf counts a tenant's QPs on the device.
func (d *Device) QPsOf(tenant string) (qps int) {
	for i := range d.Table.Groups {
		if group := &d.Table.Groups[i]; group.Tenant() == tenant {
			qps += group.QPNs.Len()
		}
	}
	return qps
}

func (h *Host) noteTenant(tenant string) {
	if i, found := slices.BinarySearch(h.tenants, tenant); !found {
		h.tenants = slices.Insert(h.tenants, i, tenant)
	}
}

// SeenBy returns the snapshot with only the hosts that have a tenant's QPs, or for "" all of it. A tenant
// chooses its policies' selectors, so a count or a state that other hosts moved would give away their names and labels.
func (s *Snapshot) SeenBy(tenant string) *Snapshot {
	if tenant == "" {
		return s
	}
	seen := *s
	seen.Hosts = nil
	for _, h := range s.Hosts {
		if _, serves := slices.BinarySearch(h.tenants, tenant); serves {
			seen.Hosts = append(seen.Hosts, h)
		}
	}
	return &seen
}

// SizeOf counts a tenant's QPs, and the hosts and devices that have them.
func (s *Snapshot) SizeOf(tenant string) (size wire.Fleet) {
	for _, h := range s.Hosts {
		devicesBefore := size.Devices
		for _, d := range h.Devices {
			if qps := d.QPsOf(tenant); qps > 0 {
				size.Devices++
				size.QPs += qps
			}
		}
		if size.Devices == devicesBefore {
			continue
		}

		size.Hosts++
		if h.Connected() {
			size.HostsConnected++
		} else if !h.HasAgent() {
			size.HostsWithoutAgent++
		}
	}
	return size
}
