package fleet

import (
	"iter"

	"qpacer/internal/rules"
)

// IsTwinOf reports whether policies do the same to the QPs of two devices of one host, which have this resolver.
// A job often does like work on each of a host's cards, and it then needs working out only once.
func (d *Device) IsTwinOf(other *Device, resolver *rules.DeviceResolver) bool {
	return d.Table == other.Table && d.Source == other.Source && d.Missing == other.Missing &&
		d.Description.Capabilities == other.Description.Capabilities && resolver.RoutesAlike(&d.Target, &other.Target) &&
		// Which QPs share a shaper is in each device's own roster.
		(d.roster == other.roster || !resolver.HasBudgets() || !d.hasPacedQPs())
}

// Twins yields one host's devices in runs of twins, each with its resolver.
func Twins(devices []*Device, resolverOf func(*Device) *rules.DeviceResolver) iter.Seq2[[]*Device, *rules.DeviceResolver] {
	return func(yield func([]*Device, *rules.DeviceResolver) bool) {
		for n := 0; len(devices) > 0; devices = devices[n:] {
			resolver := resolverOf(devices[0])
			for n = 1; n < len(devices) && devices[n].IsTwinOf(devices[0], resolver) && resolverOf(devices[n]) == resolver; {
				n++
			}
			if !yield(devices[:n], resolver) {
				return
			}
		}
	}
}
