package rules

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"qpacer/policy"
	"qpacer/rdma"
)

// ByPrecedence orders policies from winner to loser: the highest priority, then the lowest rate,
// then the first name.
func ByPrecedence(a, b *Policy) int {
	switch {
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.Kbps != b.Kbps:
		return cmp.Compare(a.Kbps-1, b.Kbps-1) // an exemption's 0 wraps round to the highest rate
	}
	return strings.Compare(a.Name, b.Name)
}

// QPKeys returns, in order, the labels of a QP that some policies look at. Its tenant is always one.
func QPKeys(policies iter.Seq[*Policy]) []string {
	keys := []string{rdma.KeyTenant}
	for p := range policies {
		for _, key := range p.qpKeys {
			// Many policies have the same few keys, so this leaves little to sort.
			if !slices.Contains(keys[:min(len(keys), 8)], key) {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Resolver resolves QPs against one set of policies, which Apply can edit. It remembers its answers, so that like devices
// and like QPs cost one resolution between them. It is not safe for concurrent use.
type Resolver struct {
	policies []*Policy
	qpKeys   []string
	devices  map[deviceKind]*DeviceResolver
	// selectors are the distinct device selectors, and selectorOf has each policy's place among them.
	selectors  []DeviceSelector
	selectorOf []int
	// selectorPlaces has the same places by the selectors' text.
	selectorPlaces map[string]int
}

// deviceKind is all that resolving needs of a device. Devices of one kind share a DeviceResolver.
type deviceKind struct {
	selected string // a bit for each selector
	pacing   pacing
}

// selectedBy takes a selector's place.
func (k deviceKind) selectedBy(selector int) bool {
	return k.selected[selector/8]&(1<<(selector%8)) != 0
}

// NewResolver returns a resolver for these policies.
func NewResolver(policies []*Policy) *Resolver {
	r := &Resolver{policies: slices.Clone(policies), qpKeys: QPKeys(slices.Values(policies)), devices: map[deviceKind]*DeviceResolver{}}
	slices.SortFunc(r.policies, ByPrecedence) // then sorting each class's matches costs little
	r.selectorOf = make([]int, len(policies))
	r.selectorPlaces = map[string]int{}
	for at, p := range r.policies {
		place, known := r.selectorPlaces[p.DeviceSelector]
		if !known {
			place = len(r.selectors)
			r.selectorPlaces[p.DeviceSelector] = place
			r.selectors = append(r.selectors, p.devices)
		}
		r.selectorOf[at] = place
	}
	return r
}

// For resolves the device's QPs as they are: where no agent enforces, no limit can be.
func (r *Resolver) For(device *Target) *DeviceResolver {
	if !device.Source.CanEnforce() {
		return r.resolver(device, pacing{traits: TraitsOf(device.Driver), refusal: policy.ObserveOnly})
	}
	return r.Supposing(device)
}

// Supposing resolves the device's QPs as if it had an agent that enforces.
func (r *Resolver) Supposing(device *Target) *DeviceResolver {
	pacing := pacingOf(device.Device)
	// An application's own limit is unknown where the agent neither sees its verbs nor can read the shaper.
	pacing.hidesOwnLimits = !device.Source.SeesVerbs() && device.Source.CanEnforce() && !pacing.traits.ReadsBack
	return r.resolver(device, pacing)
}

// resolver returns the DeviceResolver for the device's kind, which it makes if that is new.
func (r *Resolver) resolver(device *Target, pacing pacing) *DeviceResolver {
	pacing.level = cmp.Or(device.Level, CurrentLevel)
	selected := make([]byte, (len(r.selectors)+7)/8)
	for i, selector := range r.selectors {
		if selector.Matches(device) {
			selected[i/8] |= 1 << (i % 8)
		}
	}
	kind := deviceKind{string(selected), pacing}
	if known := r.devices[kind]; known != nil {
		return known
	}

	d := &DeviceResolver{pacing: pacing, qpKeys: r.qpKeys, classes: map[rdma.Class]*Resolution{}}
	for at, p := range r.policies {
		if kind.selectedBy(r.selectorOf[at]) {
			d.add(p)
		}
	}
	r.devices[kind] = d
	return d
}

// DeviceResolver resolves the QPs of one kind of device.
type DeviceResolver struct {
	// matcher has the policies that select the device, and budgets those of them that are budgets.
	matcher        matcher
	budgets        []*Policy
	tenantPolicies int
	pacing         pacing
	qpKeys         []string
	classes        map[rdma.Class]*Resolution
	// overflowed is set from when classes was emptied for want of room until the next edits.
	overflowed bool
}

// maxRemembered bounds a long-lived resolver's memory when selected labels never repeat.
const maxRemembered = 1 << 14

// Policies returns those that select the device, in no particular order.
func (d *DeviceResolver) Policies() []*Policy { return d.matcher.policies }

// HasBudgets reports whether a budget selects the device.
func (d *DeviceResolver) HasBudgets() bool { return len(d.budgets) > 0 }

// HasTenants reports whether a tenant's policy selects the device.
func (d *DeviceResolver) HasTenants() bool { return d.tenantPolicies > 0 }

// HidesOwnLimits reports whether an application could change a limit there without the agent's seeing it.
func (d *DeviceResolver) HidesOwnLimits() bool { return d.pacing.hidesOwnLimits }

// Resolve returns the policies that match a class of QPs, and their verdicts.
func (d *DeviceResolver) Resolve(class rdma.Class) *Resolution {
	class.Labels = class.Labels.Only(d.Sees)
	if known := d.classes[class]; known != nil {
		return known
	}
	if len(d.classes) >= maxRemembered {
		clear(d.classes)
		d.overflowed = true
	}
	resolution := d.resolve(class)
	d.classes[class] = resolution
	return resolution
}

func (d *DeviceResolver) resolve(class rdma.Class) *Resolution {
	var caps, budgets []Verdict
	var tenants []*Policy
	pacing := d.pacing.of(class)
	for _, p := range d.matcher.matching(&class) {
		switch {
		case p.Tenant != "":
			tenants = append(tenants, p)
		case p.IsBudget():
			budgets = append(budgets, pacing.judge(p, class))
		default:
			caps = append(caps, pacing.judge(p, class))
		}
	}

	r := newResolution(class, caps, nil, budgets, pacing)
	if len(tenants) > 0 {
		return r.resolveTenant(tenants, pacing)
	}
	return r
}

// Sees reports whether QPs that differ in a label may resolve differently.
func (d *DeviceResolver) Sees(key string) bool {
	_, found := slices.BinarySearch(d.qpKeys, key)
	return found
}

// SeesAlike reports whether another resolver, which may be nil, sees the same labels.
func (d *DeviceResolver) SeesAlike(other *DeviceResolver) bool {
	return other != nil && slices.Equal(d.qpKeys, other.qpKeys)
}
