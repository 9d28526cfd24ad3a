package rules

import (
	"slices"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/field"
	"qpacer/policy"
	"qpacer/rdma"
)

// Policy is a checked Spec at one revision, ready to match. It is never changed once made.
type Policy struct {
	policy.Spec
	Revision int64
	// Tenant is the one whose policy it is, or "" for an operator's.
	Tenant string
	// Level is the lowest at which an agent can enforce it.
	Level Level
	// Kbps is the rate, or 0 for an exemption.
	Kbps rdma.Kbps
	// Terms is nil unless the policy is a budget that this release understands.
	Terms   *budget.Terms
	devices DeviceSelector
	qps     QPSelector
	// qpKeys are the labels that its qp_selector, per and share_by look at.
	qpKeys []string
}

// Compile checks and normalises a spec. Its error names the field at fault, and says what to do.
func Compile(spec policy.Spec, revision int64) (*Policy, error) {
	spec, err := spec.Normalize()
	if err != nil {
		return nil, err
	}
	p := &Policy{Spec: spec, Revision: revision, Tenant: policy.TenantOf(spec.Name), Level: levelOf(spec), Kbps: *spec.RateKbps, Terms: termsOf(spec)}
	p.devices, err = ParseDeviceSelector(spec.DeviceSelector)
	if err != nil {
		return nil, err
	}
	// A status counts the hosts that a policy selects, which would tell where other tenants are.
	if p.Tenant != "" && slices.ContainsFunc(p.devices.selector, func(c condition) bool { return c.key == rdma.KeyTenant }) {
		return nil, field.Errorf("device_selector", "a tenant's policy applies to its own QPs already: leave out the term on %q", rdma.KeyTenant)
	}
	p.qps, err = ParseQPSelector(spec.QPSelector)
	if err != nil {
		return nil, err
	}
	p.qpKeys = slices.DeleteFunc(append(p.qps.Keys(), spec.Per, spec.ShareBy), func(key string) bool { return key == "" || key == rdma.KeyType })
	return p, nil
}

// At returns the policy under another revision.
func (p *Policy) At(revision int64) *Policy {
	revised := *p
	revised.Revision = revision
	return &revised
}

// Selects reports whether the policy's device selector matches.
func (p *Policy) Selects(device *Target) bool { return p.devices.Matches(device) }

// MaySelect reports whether the policy could select a device of the named host. It spares a look at each device of a fleet.
func (p *Policy) MaySelect(host string) bool { return p.devices.allows(rdma.KeyHost, host) }

// Matches reports whether the policy applies to a class of QPs, on a device that it selects.
func (p *Policy) Matches(class *rdma.Class) bool {
	return p.qps.matches((*classLabels)(class)) && p.reaches(class)
}

// IsBudget reports whether the policy's QPs share its rate.
func (p *Policy) IsBudget() bool { return p.Scope != policy.ScopeQP }

// PoolOf returns the value of the policy's per label for some QPs of a device, whether or not they can draw on it.
func (p *Policy) PoolOf(device *Target, class *rdma.Class) string {
	return valueOf(p.Per, device, class)
}

// valueOf returns the value by which a budget tells QPs apart. Where the device or its host has a label that the
// QP has too, theirs counts: a tenant must not be able to choose its rack.
func valueOf(key string, device *Target, class *rdma.Class) string {
	if key == "" {
		return ""
	}
	value, found := device.Lookup(key)
	if !found {
		value, _ = (*classLabels)(class).Lookup(key)
	}
	return value
}

// IsExemption reports whether the policy's rate is unlimited.
func (p *Policy) IsExemption() bool { return p.Kbps == 0 }

// Expired reports whether the policy has run out by now.
func (p *Policy) Expired(now time.Time) bool { return p.ExpiresAt != nil && !now.Before(*p.ExpiresAt) }
