package control

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"qpacer/control/fleet"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/wire"
)

// Filter picks QPs. The zero Filter picks them all.
type Filter struct {
	Devices policy.DeviceSelector
	QPs     policy.QPSelector
	// Only, if set, is the one device to look at.
	Only *store.DeviceKey
	// Policy is the shaper's policy or budget.
	Policy string
	Status policy.Status
}

// devices yields those that may have such QPs, in order, from a key on.
func (f *Filter) devices(snapshot *fleet.Snapshot, from store.DeviceKey) iter.Seq[Located] {
	return func(yield func(Located) bool) {
		hosts := snapshot.HostsFrom(from.Host)
		if f.Only != nil {
			hosts = []*fleet.Host{snapshot.Host(f.Only.Host)}
		}
		for _, h := range hosts {
			if f.Status != "" && !h.Has(f.Status) || f.Policy != "" && !h.Mentions(f.Policy) {
				continue
			}
			for _, d := range h.Devices {
				wanted := (h.Name != from.Host || d.Name >= from.Name) && (f.Only == nil || d.DeviceKey == *f.Only)
				if wanted && f.Devices.Matches(&d.Target) && !yield(Located{h, d}) {
					return
				}
			}
		}
	}
}

func (f *Filter) keeps(group *wire.QPGroup) bool {
	shaper := &group.Shaper
	return (f.Status == "" || shaper.Status == f.Status) &&
		(f.Policy == "" || shaper.Policy == f.Policy || shaper.Budget == f.Policy) && f.QPs.Matches(&group.Class)
}

// Devices returns up to limit of those that a selector picks, in order, after a key.
func Devices(snapshot *fleet.Snapshot, selector policy.DeviceSelector, after store.DeviceKey, limit int) (devices []Located) {
	for d := range (&Filter{Devices: selector}).devices(snapshot, after) {
		if d.DeviceKey == after {
			continue
		}
		if devices = append(devices, d); len(devices) == limit {
			break
		}
	}
	return devices
}

// QPKey is a QP's place in the fleet's order.
type QPKey struct {
	store.DeviceKey
	QPN uint32
}

// QPs returns up to limit of those that a filter picks, in order, after a key.
func (s *Service) QPs(ctx context.Context, snapshot *fleet.Snapshot, filter Filter, after QPKey, limit int) ([]wire.QP, error) {
	var qps []wire.QP
	for d := range filter.devices(snapshot, after.DeviceKey) {
		first := uint64(0)
		if d.DeviceKey == after.DeviceKey {
			first = uint64(after.QPN) + 1
		}
		for _, run := range d.Table.Runs(filter.keeps) {
			for qpn := max(uint64(run.First), first); qpn < uint64(run.First+run.Count) && len(qps) < limit; qpn++ {
				qps = append(qps, d.showQP(run.Group, uint32(qpn)))
			}
		}
		if len(qps) == limit {
			break
		}
	}
	return qps, s.addRates(ctx, qps)
}

func (l Located) showQP(group *wire.QPGroup, qpn uint32) wire.QP {
	return wire.QP{Host: l.Host.Name, Device: l.Name, QP: l.Table.QP(group, qpn), Stale: l.Host.Stale(l.Device), Shaper: group.Shaper}
}

// QP returns one QP.
func (s *Service) QP(ctx context.Context, snapshot *fleet.Snapshot, key QPKey) (wire.QP, error) {
	d, err := FindDevice(snapshot, key.DeviceKey)
	if err != nil {
		return wire.QP{}, err
	}
	group := d.Table.Find(key.QPN)
	if group == nil {
		return wire.QP{}, wire.NotFound.Errorf("device %s/%s has no QP %d: /v1/%s/qps lists those that it has", key.Host, key.Name, key.QPN, deviceResource(key.DeviceKey))
	}
	qps := []wire.QP{d.showQP(group, key.QPN)}
	err = s.addRates(ctx, qps)
	return qps[0], err
}

func (s *Service) addRates(ctx context.Context, qps []wire.QP) error {
	keys := make([]store.DeviceKey, len(qps))
	for i := range qps {
		keys[i] = store.DeviceKey{Host: qps[i].Host, Name: qps[i].Device}
	}
	traffic, err := s.traffic(ctx, slices.Compact(slices.Clone(keys)))
	for i := range qps {
		if tx, rx, measured := traffic[keys[i]].Of(qps[i].QPN); measured {
			qps[i].TxKbps, qps[i].RxKbps = &tx, &rx
		}
	}
	return err
}

func (s *Service) traffic(ctx context.Context, devices []store.DeviceKey) (map[store.DeviceKey]wire.Traffic, error) {
	if len(devices) == 0 {
		return nil, nil
	}
	blobs, err := s.store.Traffic(ctx, devices)
	traffic := make(map[store.DeviceKey]wire.Traffic, len(blobs))
	for _, blob := range blobs {
		traffic[blob.DeviceKey] = blob.Data
	}
	return traffic, err
}

// usageChunk is how many devices' rates are in memory at once.
const usageChunk = 500

// Usage sums the QPs that a filter picks by their value of a label, busiest first. The label is the
// QP's, or failing that its device's. What a cut-off host sent last is not counted as traffic.
func (s *Service) Usage(ctx context.Context, snapshot *fleet.Snapshot, filter Filter, by string) ([]wire.Usage, error) {
	sums := map[string]wire.Usage{}
	var picked []Located
	for d := range filter.devices(snapshot, store.DeviceKey{}) {
		if slices.ContainsFunc(d.Table.Groups, func(group wire.QPGroup) bool { return filter.keeps(&group) }) {
			picked = append(picked, d)
		}
	}
	for devices := range slices.Chunk(picked, usageChunk) {
		var live []store.DeviceKey
		for _, d := range devices {
			if d.Host.Live(d.Device) {
				live = append(live, d.DeviceKey)
			}
		}
		traffic, err := s.traffic(ctx, live)
		if err != nil {
			return nil, err
		}
		for _, d := range devices {
			addUsage(sums, d, &filter, by, traffic[d.DeviceKey])
		}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b wire.Usage) int {
		return cmp.Or(cmp.Compare(b.TxKbps, a.TxKbps), cmp.Compare(a.Value, b.Value))
	}), nil
}

func addUsage(sums map[string]wire.Usage, d Located, filter *Filter, by string, traffic wire.Traffic) {
	for i := range d.Table.Groups {
		group := &d.Table.Groups[i]
		if !filter.keeps(group) {
			continue
		}
		value, found := group.Labels.Lookup(by)
		if by == rdma.KeyType {
			value = string(group.Type)
		} else if !found {
			value, _ = d.Target.Lookup(by)
		}
		sum, qps := sums[value], group.QPNs.Len()
		tx, rx := traffic.Sum(group.QPNs)
		sum.Value, sum.QPs, sum.TxKbps, sum.RxKbps = value, sum.QPs+qps, sum.TxKbps+tx, sum.RxKbps+rx
		if shaper := &group.Shaper; shaper.AppliedKbps != 0 && shaper.Reason != policy.LiftedToMax {
			sum.LimitedQPs, sum.LimitKbps = sum.LimitedQPs+qps, sum.LimitKbps+shaper.AppliedKbps*rdma.Kbps(qps)
		}
		sums[value] = sum
	}
}

// Counters returns a device's counters, with wraps and resets made good.
func (s *Service) Counters(ctx context.Context, key store.DeviceKey) (rdma.Counters, error) {
	ledgers, err := s.store.Ledgers(ctx, []string{key.Host})
	if err != nil {
		return rdma.Counters{}, err
	}
	var data []byte
	if i := slices.IndexFunc(ledgers, func(b store.Blob) bool { return b.DeviceKey == key }); i >= 0 {
		data = ledgers[i].Data
	}
	return Totals(data)
}

// Totals returns the counters in a stored ledger, which may be nil.
func Totals(data []byte) (rdma.Counters, error) {
	ledger, err := decodeLedger(data)
	if err != nil {
		return rdma.Counters{}, err
	}
	return ledger.Totals(), nil
}
