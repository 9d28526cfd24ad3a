package plan

import (
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// A policy with no device_selector selects the whole fleet, and may match the QPs of one job. So a plan predicts only
// the devices that a write touches: those with a QP that one of its policies matches, or did. It counts the others by kind.

// kind is the selected devices that the policies of a change cannot tell apart, but by their QPs.
type kind struct {
	kindKey
	// able are the subjects that select these devices and that they could enforce, whatever QPs they have. Each device
	// must be judged on its own under the other subjects, which are doubtful.
	able     []*subject
	doubtful []subjectProspect
	// tenants has the tenant of each revision that selects these devices, and "" if one is an operator's.
	tenants map[string]bool

	devices examples
	// cutOff names those of their hosts that cannot be reached.
	cutOff []string
	// onDrained is set if the plan leaves out a device of this kind.
	onDrained bool
}

// kindKey is what the devices of a kind have in common. Its resolver knows only the policies of the change.
type kindKey struct {
	resolver    *rules.DeviceResolver
	source      rdma.Source
	qpsUnlisted bool
}

// kindOf returns a device's kind, which it adds if that is new.
func (p *planner) kindOf(d *fleet.Device, change *rules.Resolver) *kind {
	key := kindKey{resolver: resolverFor(d, change), source: d.Source, qpsUnlisted: d.Description.QPsUnlisted}
	if known := p.kindByKey[key]; known != nil {
		return known
	}

	k := &kind{kindKey: key, tenants: map[string]bool{}}
	for _, revision := range key.resolver.Policies() {
		k.tenants[revision.Tenant] = true
		s := p.subjects[revision.Name]
		if s == nil || s.Policy != revision {
			continue // the write deletes or replaces this revision
		}
		if outcome := prospect(revision, d); outcome.Status.Refused() || !d.Source.HasAgent() {
			k.doubtful = append(k.doubtful, subjectProspect{s, outcome})
		} else {
			k.able = append(k.able, s)
		}
	}
	p.kindByKey[key] = k
	p.kinds = append(p.kinds, k)
	return k
}

// isSelected reports whether the plan covers a device of this kind. A tenant's policy counts only where the tenant has QPs,
// so that its plan tells nothing of the rest of the fleet.
func (k *kind) isSelected(d *fleet.Device) bool {
	if k.tenants[""] {
		return true
	}
	ofSelectingTenant := func(group stream.QPGroup) bool { return k.tenants[group.Tenant()] }
	return len(k.tenants) > 0 && slices.ContainsFunc(d.Table.Groups, ofSelectingTenant)
}

// survey takes in the devices that these revisions select, and all those of the hosts that the write adopts.
// A write of policies adds and removes no host, so both snapshots have the same hosts in the same order.
func (p *planner) survey(revisions []*rules.Policy) {
	change := rules.NewResolver(revisions)
	for i, h := range p.after.Hosts {
		if adopted := p.before.Hosts[i].Withheld() && !h.Withheld(); adopted {
			p.surveyAdopted(h, change)
		} else {
			p.surveyHost(h, revisions, change)
		}
	}
}

// surveyAdopted takes in a host that gives up another database's policies. It loses them wherever they are.
func (p *planner) surveyAdopted(h *fleet.Host, change *rules.Resolver) {
	for _, name := range h.MayHold.Entries() {
		p.concerned[name] = true
	}
	for _, d := range h.Devices {
		p.addUnlessDrained(h, d, p.kindOf(d, change), true)
	}
}

// surveyHost takes in the host's devices that the revisions select. change is their resolver.
func (p *planner) surveyHost(h *fleet.Host, revisions []*rules.Policy, change *rules.Resolver) {
	if !slices.ContainsFunc(revisions, func(revision *rules.Policy) bool { return revision.MaySelect(h.Name) }) {
		return
	}

	// mayTouch is the answer of mayTouchHost for lastKind. Most hosts have one kind of device.
	var lastKind *kind
	var mayTouch bool
	for _, d := range h.Devices {
		k := p.kindOf(d, change)
		if !k.isSelected(d) {
			continue
		}
		if k != lastKind {
			lastKind = k
			mayTouch = p.mayTouchHost(h, k)
		}
		touched := mayTouch && p.touches(d, k)
		p.addUnlessDrained(h, d, k, touched)
	}
}

// mayTouchHost is a quick test by which a host's devices of one kind are passed over with no look at their QPs.
func (p *planner) mayTouchHost(h *fleet.Host, k *kind) bool {
	for name := range h.ReportedPolicies {
		if p.concerned[name] {
			return true
		}
	}
	return slices.ContainsFunc(h.Classes, func(class rdma.Class) bool { return p.matches(k.resolver.Resolve(class)) })
}

func (p *planner) touches(d *fleet.Device, k *kind) bool {
	for i := range d.Table.Groups {
		group := &d.Table.Groups[i]
		if p.concerns(group, k.resolver.Resolve(group.Class)) {
			return true
		}
	}
	return false
}

// concerns reports whether a policy of the change matches a group's QPs, or did.
func (p *planner) concerns(group *stream.QPGroup, r *rules.Resolution) bool {
	for standing := range group.Standings {
		if p.concerned[standing.Policy] {
			return true
		}
	}
	return p.concerned[group.Shaper.AppliedPolicy] || p.matches(r)
}

// matches reports whether a policy of the change is among those of a resolution.
func (p *planner) matches(r *rules.Resolution) bool {
	named := func(v rules.Verdict) bool { return p.concerned[v.Policy.Name] }
	return slices.ContainsFunc(r.Caps, named) || slices.ContainsFunc(r.TenantCaps, named) || slices.ContainsFunc(r.Budgets, named)
}

// addUnlessDrained passes over an agent's device while its host is away for maintenance, as a status does.
func (p *planner) addUnlessDrained(h *fleet.Host, d *fleet.Device, k *kind, touched bool) {
	if !h.Drained() || !d.Source.HasAgent() {
		p.addDevice(h, d, k, touched)
		return
	}
	k.onDrained = true
	if n := len(p.drained); n == 0 || p.drained[n-1] != h {
		p.drained = append(p.drained, h)
	}
}

// addDevice counts a device under its kind, and keeps it if it needs a look of its own. A host's devices must come in a row.
func (p *planner) addDevice(h *fleet.Host, d *fleet.Device, k *kind, touched bool) {
	if d.Missing {
		return
	}
	k.devices.add(d, 1)
	isCutOff := d.Source.HasAgent() && !h.Connected() && !h.Maintenance
	if n := len(k.cutOff); isCutOff && (n == 0 || k.cutOff[n-1] != h.Name) {
		k.cutOff = append(k.cutOff, h.Name)
	}
	if touched || len(k.doubtful) > 0 {
		p.devices = append(p.devices, &device{Device: d, host: h, kind: k, touched: touched})
	}
}

// examples counts some devices, and keeps the first by host and name.
type examples struct {
	count int
	first *fleet.Device
}

// add counts so many devices, of which one is the first.
func (e *examples) add(first *fleet.Device, count int) {
	e.count += count
	if e.first == nil || first.Host < e.first.Host || first.Host == e.first.Host && first.Name < e.first.Name {
		e.first = first
	}
}
