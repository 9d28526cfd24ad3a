package control

import (
	"sync"

	"qpacer/wire"
)

// How many requests may wait on one replica. Tenants are counted apart, so that they cannot take the operators' places.
const (
	// MaxWaiters is for all callers who are not tenants.
	MaxWaiters = 1000
	// MaxWaitersPerTenant is for one tenant, and maxTenantWaiters for all tenants together.
	MaxWaitersPerTenant = 20
	maxTenantWaiters    = 1000
)

// waitingRoom counts one replica's waiting requests.
type waitingRoom struct {
	mu sync.Mutex
	// byTenant has the operators' requests under "".
	byTenant map[string]int
	all      int
}

func (w *waitingRoom) enter(tenant string) error {
	w.mu.Lock()
	defer w.mu.Unlock()

	const advice = "try again, or poll without wait"
	most := MaxWaiters
	if tenant != "" {
		most = MaxWaitersPerTenant
	}
	if waiting := w.byTenant[tenant]; waiting >= most {
		return wire.RateLimited.Fieldf("wait", "%d requests are waiting already: %s", waiting, advice)
	}
	ofAllTenants := w.all - w.byTenant[""]
	if tenant != "" && ofAllTenants >= maxTenantWaiters {
		return wire.RateLimited.Fieldf("wait", "the server has no room for one more waiting request: %s", advice)
	}

	if w.byTenant == nil {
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
