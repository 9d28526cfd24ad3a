package stream

import (
	"fmt"
	"slices"

	"qpacer/policy"
)

// MaxPartBytes bounds the policies of one push. The rest of a message is for its labels and grants.
const MaxPartBytes = MaxMessageBytes * 3 / 4

// Parts splits a push into several that together do the same, each with about maxBytes of policies at most.
// Nearly always the result is the push itself. held returns the names of the policies that the host may have.
//
// The operators' policies go first, and only the last part removes any, so no QP is left without a limit on the way.
// The other parts have digests of their own, which name no set, so the host acknowledges nothing until it has all.
func (p *Push) Parts(maxBytes int, held func() []string) []*Push {
	size := 0
	for i := range p.Policies {
		size += p.Policies[i].maxBytes()
	}
	if size <= maxBytes {
		return []*Push{p}
	}

	var parts []*Push
	room := 0 // what is left of maxBytes in the last part
	for _, next := range operatorsFirst(p.Policies) {
		if room < next.maxBytes() {
			part := *p
			part.Digest = fmt.Sprintf("%s-%d", p.Digest, len(parts))
			part.Whole = false
			part.Policies = nil
			part.Removed = nil
			parts = append(parts, &part)
			room = maxBytes
		}
		part := parts[len(parts)-1]
		part.Policies = append(part.Policies, next)
		room -= next.maxBytes()
	}

	last := parts[len(parts)-1]
	last.Digest = p.Digest
	last.Removed = p.Removed
	if p.Whole {
		last.Removed = p.lacking(held())
	}
	return parts
}

// operatorsFirst returns the operators' policies and then the tenants', each in their present order.
func operatorsFirst(policies []Policy) []Policy {
	var operators, tenants []Policy
	for _, p := range policies {
		if policy.TenantOf(p.Name) == "" {
			operators = append(operators, p)
		} else {
			tenants = append(tenants, p)
		}
	}
	return append(operators, tenants...)
}

// lacking returns the names that are not among the push's policies.
func (p *Push) lacking(names []string) []string {
	has := make(map[string]bool, len(p.Policies))
	for i := range p.Policies {
		has[p.Policies[i].Name] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return has[name] })
}

// maxBytes is the most that the policy takes in a push.
func (p *Policy) maxBytes() int {
	const otherFields, shareFields = 256, 24
	size := otherFields + len(p.DeviceSelector) + len(p.QPSelector) + len(p.Per) + len(p.ShareBy)
	for i := range p.Shares {
		size += shareFields + len(p.Shares[i].Value)
	}
	return size
}
