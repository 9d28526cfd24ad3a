package query

import (
	"context"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/internal/wording"
	"qpacer/store/record"
	"qpacer/wire"
)

// QPKey is a QP's place in the fleet's order.
type QPKey struct {
	record.DeviceKey
	QPN uint32
}

// QPs returns up to limit of those that a filter picks, in order, after a key.
func (q *Queries) QPs(ctx context.Context, snapshot *fleet.Snapshot, filter Filter, after QPKey, limit int) ([]wire.QP, error) {
	var qps []wire.QP
	var devices []Located
	for d := range filter.devices(snapshot, after.DeviceKey) {
		first := uint64(0)
		before := len(qps)
		if d.DeviceKey == after.DeviceKey {
			first = uint64(after.QPN) + 1
		}
		for _, run := range d.Table.Runs(filter.keepsOn(d)) {
			end := uint64(run.First + run.Count)
			for qpn := max(uint64(run.First), first); qpn < end && len(qps) < limit; qpn++ {
				qps = append(qps, d.showQP(run.Group, uint32(qpn)))
			}
		}
		if len(qps) > before {
			devices = append(devices, d)
		}
		if len(qps) == limit {
			break
		}
	}

	// The QPs are in the order of their devices, so both lists are walked together.
	traffic, err := q.Traffic(ctx, devices)
	for i := range qps {
		if devices[0].DeviceKey != (record.DeviceKey{Host: qps[i].Host, Name: qps[i].Device}) {
			devices = devices[1:]
			traffic = traffic[1:]
		}
		hidePeer(snapshot, filter.Tenant, &qps[i])
		addRates(&qps[i], traffic[0])
	}
	return qps, err
}

func (l Located) showQP(group *stream.QPGroup, qpn uint32) wire.QP {
	return wire.QP{Host: l.Host.Name, Device: l.Name, QP: l.Device.QP(group, qpn), Estimated: group.Estimated, Stale: l.Host.Stale(l.Device), Shaper: group.Shaper}
}

// QP returns one QP.
func (q *Queries) QP(ctx context.Context, snapshot *fleet.Snapshot, tenant string, key QPKey) (wire.QP, error) {
	end, err := q.endpoint(ctx, snapshot, tenant, key)
	if err != nil {
		return wire.QP{}, err
	}
	return end.QP, nil
}

// endpoint reads one QP together with its device's traffic, so that both are of one report.
func (q *Queries) endpoint(ctx context.Context, snapshot *fleet.Snapshot, tenant string, key QPKey) (*endpoint, error) {
	if tenant != "" && !owns(snapshot, tenant, key) {
		return nil, wire.NotFound.Errorf("the tenant %q has no QP %d on %s/%s: %w",
			tenant, key.QPN, key.Host, key.Name, wording.SeeAll("qps", "those that it has"))
	}
	d, err := FindDevice(snapshot, key.DeviceKey)
	if err != nil {
		return nil, err
	}
	group := d.Table.Find(key.QPN)
	if group == nil {
		route := "/v1/" + DeviceResource(key.DeviceKey) + "/qps"
		return nil, wire.NotFound.Errorf("device %s/%s has no QP %d: %w", key.Host, key.Name, key.QPN, wording.SeeRoute(route, "those that it has"))
	}

	traffic, err := q.Traffic(ctx, []Located{d})
	qp := d.showQP(group, key.QPN)
	hidePeer(snapshot, tenant, &qp)
	addRates(&qp, traffic[0])
	visible := trafficOf(d, tenant, traffic[0])
	end := newEndpoint(qp, group.Reads, d, visible)
	if group.Shaper.Shared() {
		end.sentTogether = sentThroughShaper(snapshot, d, key.QPN, visible)
	}
	return end, err
}

// addRates gives a QP its measured rates, if its device's traffic has any.
func addRates(qp *wire.QP, device stream.Traffic) {
	tx, rx, measured := device.Of(qp.QPN)
	if !measured {
		qp.Estimated = false
		return
	}
	qp.TxKbps = &tx
	qp.RxKbps = &rx
	if out := device.ReadsOf(qp.QPN).Out; out != tx {
		qp.LinkTxKbps = &out
	}
}
