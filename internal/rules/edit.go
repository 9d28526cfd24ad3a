package rules

import (
	"maps"
	"slices"

	"qpacer/rdma"
)

// Edit is a change to one policy of a set. Old is the very *Policy that the set has, or nil for one that is added. New is nil
// for one that is removed.
type Edit struct{ Old, New *Policy }

// Apply makes the edits, in order, and reports whether an answer that the resolver has given may no longer hold.
// If so, call For and Resolve again. A class that no edited policy matches nearly always keeps its *Resolution.
func (r *Resolver) Apply(edits []Edit) (outdated bool) {
	for _, edit := range edits {
		r.remove(edit.Old)
		r.add(edit.New)
	}

	// A new selector tells other devices apart, and a change of keys other QPs.
	edited := policiesOf(edits)
	if slices.ContainsFunc(edited, r.lacksSelector) || !r.keysHold(edited) {
		*r = *NewResolver(r.policies)
		return true
	}

	for kind, d := range r.devices {
		selects := func(p *Policy) bool { return p != nil && kind.selectedBy(r.selectorPlaces[p.DeviceSelector]) }
		forgot := d.apply(edits, selects)
		outdated = outdated || forgot
	}
	return outdated
}

// Forget drops every answer, so that For and Resolve make new ones.
func (r *Resolver) Forget() { clear(r.devices) }

// policiesOf returns the old and new policies of some edits.
func policiesOf(edits []Edit) []*Policy {
	policies := make([]*Policy, 0, 2*len(edits))
	for _, edit := range edits {
		policies = append(policies, edit.Old, edit.New)
	}
	return slices.DeleteFunc(policies, func(p *Policy) bool { return p == nil })
}

// remove does nothing for nil. The policy's selector stays until the resolver is next made anew.
func (r *Resolver) remove(p *Policy) {
	if p != nil {
		at := slices.Index(r.policies, p)
		r.policies = removeAt(r.policies, at)
		r.selectorOf = removeAt(r.selectorOf, at)
	}
}

// add does nothing for nil.
func (r *Resolver) add(p *Policy) {
	if p != nil {
		r.policies = append(r.policies, p)
		r.selectorOf = append(r.selectorOf, r.selectorPlaces[p.DeviceSelector])
	}
}

func (r *Resolver) lacksSelector(p *Policy) bool {
	_, known := r.selectorPlaces[p.DeviceSelector]
	return !known
}

// keysHold reports whether qpKeys is still right, after some policies have been added or removed.
func (r *Resolver) keysHold(edited []*Policy) bool {
	for _, key := range QPKeys(slices.Values(edited)) {
		looksAtKey := func(p *Policy) bool { return slices.Contains(p.qpKeys, key) }
		wanted := key == rdma.KeyTenant || slices.ContainsFunc(r.policies, looksAtKey)
		if wanted != slices.Contains(r.qpKeys, key) {
			return false
		}
	}
	return true
}

// apply makes the edits to the policies that select the device. It reports whether any answer has been forgotten
// since the last call.
func (d *DeviceResolver) apply(edits []Edit, selects func(*Policy) bool) (forgot bool) {
	var edited matcher
	for _, edit := range edits {
		if selects(edit.Old) {
			d.remove(edit.Old)
			edited.policies = append(edited.policies, edit.Old)
		}
		if selects(edit.New) {
			d.add(edit.New)
			edited.policies = append(edited.policies, edit.New)
		}
	}

	remembered := len(d.classes)
	maps.DeleteFunc(d.classes, func(_ rdma.Class, r *Resolution) bool { return len(edited.matching(r.Class())) > 0 })
	forgot = d.overflowed || len(d.classes) < remembered
	d.overflowed = false
	return forgot
}

func (d *DeviceResolver) remove(p *Policy) {
	d.matcher = matcher{policies: without(d.matcher.policies, p)}
	if p.IsBudget() {
		d.budgets = without(d.budgets, p)
	}
	if p.Tenant != "" {
		d.tenantPolicies--
	}
}

func (d *DeviceResolver) add(p *Policy) {
	d.matcher = matcher{policies: append(d.matcher.policies, p)}
	if p.IsBudget() {
		d.budgets = append(d.budgets, p)
	}
	if p.Tenant != "" {
		d.tenantPolicies++
	}
}

func without(list []*Policy, p *Policy) []*Policy { return removeAt(list, slices.Index(list, p)) }

// removeAt fills the gap with the last item, which costs far less than keeping a long list in order.
func removeAt[T any](list []T, at int) []T {
	last := len(list) - 1
	list[at] = list[last]
	return slices.Delete(list, last, last+1)
}
