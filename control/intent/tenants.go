package intent

import (
	"slices"

	"qpacer/control/fleet"
	"qpacer/policy"
	"qpacer/wire"
)

// A tenant, where a function of this package takes one, is the caller's. "" is a caller who sees the whole fleet.

// ForeignPolicy is the error for a tenant that names another's policy. It is the same whether or not that exists.
func ForeignPolicy(tenant, name string) error {
	return wire.Forbidden.Errorf("the tenant %q has only the policies whose names begin with %q, and %.80q is none of those", tenant, policy.Qualify(tenant, ""), name)
}

// confine refuses a change that reaches beyond a tenant's own policies.
func (c change) confine(tenant string) error {
	if tenant == "" {
		return nil
	}
	for _, name := range slices.Concat(c.delete, c.putNames()) {
		if policy.TenantOf(name) != tenant {
			return ForeignPolicy(tenant, name)
		}
	}
	return nil
}

// checkQuotas counts the operators' policies, each tenant's and all tenants' apart, so that none uses up another's.
// A count that is past its quota already may stay there, but not grow.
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

	tenantsHad := len(before.Policies) - had[""]
	tenantsHave := len(after.Policies) - has[""]
	if tenantsHave > max(wire.MaxTenantPolicies, tenantsHad) {
		return wire.InvalidRequest.Errorf("all tenants together can have %d policies at most: delete one of yours, or ask an operator", wire.MaxTenantPolicies)
	}
	return nil
}

func errTenantQuota(tenant string) error {
	return wire.InvalidRequest.Errorf("the tenant %q can have %d policies at most: delete some, or widen their selectors", tenant, wire.MaxPoliciesPerTenant)
}
