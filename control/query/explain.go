package query

import (
	"context"

	"qpacer/control/fleet"
	"qpacer/policy"
	"qpacer/wire"
)

// Explain says why a QP has the limit that it has, and what holds it back.
func (q *Queries) Explain(ctx context.Context, snapshot *fleet.Snapshot, tenant string, key QPKey) (*wire.Explanation, error) {
	qp, err := q.endpoint(ctx, snapshot, tenant, key)
	if err != nil {
		return nil, err
	}
	d, _ := FindDevice(snapshot, key.DeviceKey)
	group := d.Table.Find(key.QPN)
	explanation := &wire.Explanation{QP: qp.QP, Policies: candidates(snapshot, tenant, d, group)}

	var peer *endpoint
	if qp.Peer != nil && qp.Peer.Host != "" {
		peer, err = q.endpoint(ctx, snapshot, tenant, peerKey(qp.Peer))
		// A peer that has gone, or is another tenant's, is left out.
		if err != nil && !IsNotFound(err) {
			return nil, err
		}
		if err == nil {
			explanation.Peer = &peer.QP
		}
	}

	found := findBottleneck(qp, peer)
	explanation.HeldBackBy = found.kind
	explanation.Message = found.message
	if tenant != "" && found.kind == wire.Nothing {
		explanation.Message += " A tenant is not shown whether a peer or a link that others use holds it back."
	}
	if qp.Estimated {
		explanation.Message += " Its rates are estimates from packet counts, which are too high for small messages."
	}
	if qp.Unreachable != "" {
		explanation.Message += " The agent cannot set its rate: " + qp.Unreachable + "."
	}
	if group.OwnerHangs && group.Shaper.Reason == policy.DeviceError {
		explanation.Message += " The agent's call to change its limit has not returned: its process may be stopped."
	}
	return explanation, nil
}
