package query

import (
	"cmp"
	"context"
	"slices"

	"qpacer/control/fleet"
	"qpacer/control/ingest"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

// Usage sums the QPs that a filter picks by their value of a label, busiest first. The label is the
// QP's, or failing that its device's.
func (q *Queries) Usage(ctx context.Context, snapshot *fleet.Snapshot, filter Filter, by string) ([]wire.Usage, error) {
	sums := map[string]*usageSum{}
	// Rates are read for a chunk of devices at a time, which picked collects.
	var picked []Located
	sumPicked := func() error {
		traffic, err := q.Traffic(ctx, picked)
		for i, d := range picked {
			addUsage(sums, d, &filter, by, traffic[i])
		}
		picked = picked[:0]
		return err
	}
	for d := range filter.devices(snapshot, record.DeviceKey{}, by) {
		for i := range d.Table.Groups {
			if filter.keepsOn(d)(&d.Table.Groups[i]) {
				picked = append(picked, d)
				break
			}
		}
		if len(picked) == TrafficChunk {
			if err := sumPicked(); err != nil {
				return nil, err
			}
		}
	}
	if err := sumPicked(); err != nil {
		return nil, err
	}

	var usages []wire.Usage
	for _, sum := range sums {
		if sum.MeasuredQPs > 0 {
			sum.TxKbps = &sum.tx
			sum.RxKbps = &sum.rx
		}
		usages = append(usages, sum.Usage)
	}
	slices.SortFunc(usages, func(a, b wire.Usage) int {
		return cmp.Or(cmp.Compare(loudness(b), loudness(a)), cmp.Compare(a.Value, b.Value))
	})
	return usages, nil
}

// loudness ranks QPs that may be sending, unmeasured, above those that are known to be idle.
func loudness(usage wire.Usage) float64 {
	if usage.TxKbps == nil {
		return 0.5
	}
	return float64(*usage.TxKbps)
}

// usageSum keeps the rates apart until it is known whether any QP was measured.
type usageSum struct {
	wire.Usage
	tx, rx rdma.Kbps
}

func addUsage(sums map[string]*usageSum, d Located, filter *Filter, by string, traffic stream.Traffic) {
	for i := range d.Table.Groups {
		group := &d.Table.Groups[i]
		if !filter.keepsOn(d)(group) {
			continue
		}
		value := d.labelOf(group, by)
		if sums[value] == nil {
			sums[value] = &usageSum{Usage: wire.Usage{Value: value}}
		}
		sums[value].add(d, group, traffic, filter.Policy != "")
	}
}

// add counts a group's QPs. A READ's data counts at one end only, unless asLimited asks for what their limits count.
func (s *usageSum) add(d Located, group *stream.QPGroup, traffic stream.Traffic, asLimited bool) {
	usage := wire.Usage{QPs: group.QPNs.Len()}
	tx, rx, measured := traffic.Sum(group.QPNs)
	reads := traffic.SumReads(group.QPNs, tx)
	switch {
	case !asLimited:
		tx = reads.Usage
	case group.Shaper.Mechanism == policy.Hardware:
		tx = reads.Out
	}
	s.tx += tx
	s.rx += rx
	usage.MeasuredQPs = measured
	usage.Estimated = measured > 0 && group.Estimated
	if d.Host.Stale(d.Device) {
		usage.StaleQPs = usage.QPs
	}

	// What is left of a lifted limit counts only while it holds a QP back.
	shaper := &group.Shaper
	switch {
	case ingest.IsResidual(shaper, d.Description):
		usage.ResidualQPs, _ = ingest.SendingAtLimit(group, traffic)
		usage.LimitedQPs = usage.ResidualQPs
	case shaper.AppliedKbps != 0 && shaper.Reason != policy.LiftedToMax:
		usage.LimitedQPs = usage.QPs
	}
	usage.LimitKbps = group.Shaper.SumKbps(usage.LimitedQPs)
	s.Add(usage)
}
