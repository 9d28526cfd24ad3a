package fleet

import (
	"iter"
	"reflect"

	"qpacer/internal/rules"
	"qpacer/rdma"
)

// IsLike reports whether policies do the same to the QPs of two devices of one host, which both have this resolver.
// A job often does like work on each of a host's cards, and the result then needs working out only once.
//
// Like devices have the very same Table, so a pointer to a group of one is also a group of the other. Any devices whose
// stored tables are equal get that from the stream.Decoder. Equal tables that are not shared only cost time.
func (d *Device) IsLike(other *Device, resolver *rules.DeviceResolver) bool {
	if d.Table != other.Table || d.Source != other.Source || d.Missing != other.Missing {
		return false
	}
	if !sameCapabilities(&d.Description.Capabilities, &other.Description.Capabilities) {
		return false
	}
	if !resolver.RoutesAlike(&d.Target, &other.Target) {
		return false
	}
	// The roster says which QPs share a shaper, which matters only to budgets under the pacer.
	return d.roster == other.roster || !resolver.HasBudgets() || !d.hasPacedQPs()
}

// sameCapabilities compares by content. The first test only saves time, where shareMemory has made the pointers equal.
func sameCapabilities(a, b *rdma.Capabilities) bool { return *a == *b || reflect.DeepEqual(a, b) }

// RunsOfLike cuts one host's devices into runs of neighbours that are like each other. It yields each run with its resolver.
func RunsOfLike(devices []*Device, resolverOf func(*Device) *rules.DeviceResolver) iter.Seq2[[]*Device, *rules.DeviceResolver] {
	return func(yield func([]*Device, *rules.DeviceResolver) bool) {
		for len(devices) > 0 {
			first := devices[0]
			resolver := resolverOf(first)
			n := 1
			for n < len(devices) && devices[n].IsLike(first, resolver) && resolverOf(devices[n]) == resolver {
				n++
			}
			if !yield(devices[:n], resolver) {
				return
			}
			devices = devices[n:]
		}
	}
}

// runsUnder is RunsOfLike for devices as their agents resolve them.
func runsUnder(resolver *rules.Resolver, devices []*Device) iter.Seq2[[]*Device, *rules.DeviceResolver] {
	return RunsOfLike(devices, func(d *Device) *rules.DeviceResolver { return resolver.For(&d.Target) })
}
