package intent

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"qpacer/internal/rules"
	"qpacer/store"
	"qpacer/store/record"
	"qpacer/wire"
)

// Each revision is stored three times, and sent to every host that it selects. So a tenant may write only so
// many bytes, and only its latest writes are kept.

// tenantBytesPerHour is four of the largest applies, or more policies of the usual size than a tenant may send in that time.
const tenantBytesPerHour = 8 << 20

var tenantKeep = store.Keep{Rows: 10_000, Bytes: 16 << 20}

// allowances count what each tenant has written through this replica.
type allowances struct {
	mu       sync.Mutex
	byTenant map[string]*rate.Limiter
	// untrimmed are the tenants that have written since their records were last trimmed.
	untrimmed map[string]bool
}

func newAllowances() *allowances {
	return &allowances{byTenant: map[string]*rate.Limiter{}, untrimmed: map[string]bool{}}
}

// spend charges a tenant for the policies that a write changes, or refuses it. A delete costs nothing.
func (a *allowances) spend(tenant string, changed []*rules.Policy, now time.Time) error {
	bytes := 0
	for _, p := range changed {
		bytes += len(record.EncodePolicy(p.Spec))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byTenant[tenant] == nil {
		a.byTenant[tenant] = rate.NewLimiter(rate.Limit(tenantBytesPerHour/time.Hour.Seconds()), tenantBytesPerHour)
	}
	reserved := a.byTenant[tenant].ReserveN(now, bytes)
	if wait := reserved.DelayFrom(now); wait > 0 {
		reserved.CancelAt(now)
		return wire.RateLimited.Errorf("a tenant may write %d MiB of policies an hour, and this write has %d kB: try again in %s, or change fewer or smaller policies",
			tenantBytesPerHour>>20, bytes/1000, wait.Truncate(time.Second)+time.Second)
	}
	a.untrimmed[tenant] = true
	return nil
}

func (a *allowances) toTrim() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Keys(a.untrimmed))
}

func (a *allowances) trimmed(tenant string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.untrimmed, tenant)
}

// TrimTenants drops the oldest revisions and audit records of the tenants that have written.
func (in *Intent) TrimTenants(ctx context.Context) error {
	for _, tenant := range in.allowances.toTrim() {
		if err := in.store.TrimTenant(ctx, tenant, tenantKeep); err != nil {
			return err
		}
		in.allowances.trimmed(tenant)
	}
	return nil
}
