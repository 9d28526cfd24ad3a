package query

import (
	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

// owns reports whether a QP exists and is the tenant's.
func owns(snapshot *fleet.Snapshot, tenant string, key QPKey) bool {
	if d := snapshot.Host(key.Host).Device(key.Name); d != nil {
		group := d.Table.Find(key.QPN)
		return group != nil && group.Tenant() == tenant
	}
	return false
}

func peerKey(peer *rdma.Peer) QPKey {
	return QPKey{record.DeviceKey{Host: peer.Host, Name: peer.Device}, peer.QPN}
}

// hidePeer leaves only the number, which the QP's application knows, of a peer that is not the tenant's.
func hidePeer(snapshot *fleet.Snapshot, tenant string, qp *wire.QP) {
	if tenant != "" && qp.Peer != nil && !owns(snapshot, tenant, peerKey(qp.Peer)) {
		qp.Peer = &rdma.Peer{QPN: qp.Peer.QPN}
	}
}

// trafficOf keeps of a device's rates those of a tenant's QPs, so that the load on a link tells nothing of others.
func trafficOf(d Located, tenant string, traffic stream.Traffic) stream.Traffic {
	if tenant == "" {
		return traffic
	}
	return traffic.Only(d.Table.Runs((&Filter{Tenant: tenant}).keeps))
}
