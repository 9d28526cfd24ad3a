package control

import (
	"context"
	"slices"
	"sync"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

// A tenant, where a function of this package takes one, is the caller's. "" is a caller who sees the whole fleet.

// ForeignPolicy is the error for a tenant that names another's policy. It is the same whether or not that exists.
func ForeignPolicy(tenant, name string) error {
	return wire.Forbidden.Errorf("the tenant %q has only the policies whose names begin with %q, and %.80q is none of those", tenant, policy.Qualify(tenant, ""), name)
}

// confine refuses a change that reaches beyond a tenant's own policies.
func (c change) confine(tenant string) error {
	names := slices.Clone(c.delete)
	for _, p := range c.put {
		names = append(names, p.Name)
	}
	if i := slices.IndexFunc(names, func(name string) bool { return tenant != "" && policy.TenantOf(name) != tenant }); i >= 0 {
		return ForeignPolicy(tenant, names[i])
	}
	return nil
}

// checkQuotas counts the operators' policies, each tenant's and all tenants' apart, so that none uses up another's.
func checkQuotas(before, after *fleet.Snapshot) error {
	if len(after.Policies) <= wire.MaxPoliciesPerTenant {
		return nil
	}
	count := func(s *fleet.Snapshot) map[string]int {
		counts := map[string]int{}
		for _, p := range s.Policies {
			counts[p.Tenant]++
		}
		return counts
	}
	had := count(before)
	has := count(after)
	for tenant, n := range has {
		if tenant == "" && n > max(wire.MaxPolicies, had[""]) {
			return wire.InvalidRequest.Errorf("there can be %d policies at most: delete some, or widen their selectors", wire.MaxPolicies)
		}
		if tenant != "" && n > max(wire.MaxPoliciesPerTenant, had[tenant]) {
			return errTenantQuota(tenant)
		}
	}
	if len(after.Policies)-has[""] > max(wire.MaxTenantPolicies, len(before.Policies)-had[""]) {
		return wire.InvalidRequest.Errorf("all tenants together can have %d policies at most: delete one of yours, or ask an operator", wire.MaxTenantPolicies)
	}
	return nil
}

func errTenantQuota(tenant string) error {
	return wire.InvalidRequest.Errorf("the tenant %q can have %d policies at most: delete some, or widen their selectors", tenant, wire.MaxPoliciesPerTenant)
}

// Tenants' waiting requests count apart from MaxWaiters.
const (
	MaxWaitersPerTenant = 20
	maxTenantWaiters    = 1000
)

// waitingRoom counts one replica's waiting requests.
type waitingRoom struct {
	mu       sync.Mutex
	byTenant map[string]int
	all      int
}

func (w *waitingRoom) enter(tenant string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	const advice = "try again, or poll without wait"
	switch n := w.byTenant[tenant]; {
	case tenant == "" && n >= MaxWaiters, tenant != "" && n >= MaxWaitersPerTenant:
		return wire.RateLimited.Fieldf("wait", "%d requests are waiting already: %s", n, advice)
	case tenant != "" && w.all-w.byTenant[""] >= maxTenantWaiters:
		return wire.RateLimited.Fieldf("wait", "the server has no room for one more waiting request: %s", advice)
	case w.byTenant == nil:
		w.byTenant = map[string]int{}
	}
	w.byTenant[tenant]++
	w.all++
	return nil
}

func (w *waitingRoom) leave(tenant string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.all--
	w.byTenant[tenant]--
	if w.byTenant[tenant] == 0 {
		delete(w.byTenant, tenant)
	}
}

// takeTurn waits for a place in a queue, and returns what gives it up.
func takeTurn(ctx context.Context, queue chan struct{}) (leave func(), err error) {
	select {
	case queue <- struct{}{}:
		return func() { <-queue }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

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
