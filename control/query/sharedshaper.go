package query

import (
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// sentThroughShaper adds up what all the QPs sent that share one QP's shaper. Reports do not name shapers,
// so those are the QPs of its process that have the same places in the same budgets.
func sentThroughShaper(snapshot *fleet.Snapshot, d Located, qpn uint32, traffic stream.Traffic) (sum rdma.Kbps) {
	resolve := d.Resolving(snapshot.Resolver().For(&d.Target))
	own := d.Table.Find(qpn)
	pid := d.Device.QP(own, qpn).PID
	draws := resolve(own).Route(&d.Target).Draws
	for i := range d.Table.Groups {
		group := &d.Table.Groups[i]
		if group.Shaper.SharedBy != own.Shaper.SharedBy || !slices.Equal(resolve(group).Route(&d.Target).Draws, draws) {
			continue
		}
		for other := range group.QPNs.All {
			if tx, _, _ := traffic.Of(other); tx > 0 && d.Device.QP(group, other).PID == pid {
				sum += tx
			}
		}
	}
	return sum
}
