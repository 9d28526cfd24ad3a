package policy

import (
	"fmt"
	"strings"

	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// A tenant's policy is named TENANT:NAME. No other name has a colon, so each tenant's names are apart
// from the operators' and from the other tenants', and a name says whose a policy is even once it is gone.
const tenantSeparator = ":"

// maxNameBytes holds for a name with its tenant as for one without.
const maxNameBytes = 63

// TenantOf returns the tenant that the named policy belongs to, or "" for an operator's.
func TenantOf(name string) string {
	if tenant, _, found := strings.Cut(name, tenantSeparator); found {
		return tenant
	}
	return ""
}

// Qualify returns the full name of the policy that a tenant, or with "" an operator, means by a name.
func Qualify(tenant, name string) string {
	if tenant == "" || strings.Contains(name, tenantSeparator) {
		return name
	}
	return tenant + tenantSeparator + name
}

// CheckName accepts the name of an operator's or a tenant's policy.
func CheckName(name string) error {
	tenant, own, found := strings.Cut(name, tenantSeparator)
	hasTenant := found && rdma.CheckName(tenant) == nil
	switch {
	case !hasTenant:
		return rdma.CheckName(name)
	case len(name) > maxNameBytes:
		return fmt.Errorf("%.130q is too long: use up to %d characters, counting the tenant's name and the colon", name, maxNameBytes)
	}
	return rdma.CheckName(own)
}

// checkOnlyLowers refuses the fields by which a tenant's policy could let a QP send more.
func (s Spec) checkOnlyLowers(rate rdma.Kbps) error {
	const only = "a tenant's policy can only lower a limit"
	switch {
	case TenantOf(s.Name) == "":
		return nil
	case rate == 0:
		return field.Errorf("rate", "%s, and exempts nothing: give a rate", only)
	case s.ShapesBursts():
		return field.Pairf("max_burst_bytes", "typical_packet_bytes", "%s, and keeps the operator's burst: %w", only, dropBurst)
	case s.Overwrite:
		return field.Errorf("overwrite", "%s, and this could raise an application's: leave it out, and ask an operator for a policy that has it", only)
	}
	return nil
}
