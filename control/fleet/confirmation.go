package fleet

import (
	"sync"

	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// A host acknowledges its whole set of policies by one digest. While it catches up with a change to one
// policy, its last report still speaks for the others. The stored record.Confirmation says for which.

// ConfirmationOf returns what a host confirms by acknowledging its present digest.
func (s *Snapshot) ConfirmationOf(h *Host) record.Confirmation {
	return record.Confirmation{Placement: h.placement, Revision: s.Position.Revision}
}

// selectable is all that a device selector can see of a device. Its fields' names are part of a stored hash.
type selectable struct {
	Name   string
	Driver rdma.Driver
	Model  rdma.Text
	Labels rdma.Labels
}

// setPlacement hashes all that decides which policies select the host.
func (h *Host) setPlacement() {
	var devices []selectable
	for _, d := range h.Devices {
		if d.Source.HasAgent() {
			devices = append(devices, selectable{d.Name, d.Description.Driver, d.Description.Model, d.Target.Labels})
		}
	}

	h.placement = hashOf(struct {
		Relabelled int64
		Devices    []selectable
	}{h.Relabelled, devices}).String()
}

// Confirmed reports whether the host's stored QPs are the result of this revision of a policy.
func (h *Host) Confirmed(p *rules.Policy) bool {
	if h.Oversized != "" {
		return false
	}
	if h.Current() {
		return true
	}
	reported := h.Confirmation
	inReportedSet := reported.Placement == h.placement && p.Revision <= reported.Revision
	return inReportedSet && !p.Expired(reported.Lapse)
}

// Lags reports whether the host, which may be nil, has yet to answer the policy writes up to a revision.
func (h *Host) Lags(revision int64) bool {
	return h.Behind() && (h.Confirmation.Placement == "" || h.Confirmation.Revision < revision)
}

// Unconfirmed returns what can be said of an outcome on a host that has not confirmed the policy's
// revision. What the device cannot do at any rate, or leaves to another policy, stays as it is.
func Unconfirmed(outcome policy.Outcome) policy.Outcome {
	if outcome.Status == policy.Unsupported || outcome.Status == policy.Overridden {
		return outcome
	}
	return policy.Outcome{Status: policy.Pending, Reason: policy.Unconfirmed}
}

// countsOf counts a policy's QPs on the host. None counts as enforced until the host has confirmed this revision.
func (h *Host) countsOf(p *rules.Policy) policy.Counts {
	reported := h.Tally[p.Name]
	if h.Confirmed(p) {
		return reported
	}
	var counts policy.Counts
	for status, qps := range reported.All {
		counts.Count(Unconfirmed(policy.Outcome{Status: status}), qps)
	}
	return counts
}

// settled reports whether nothing that is still on its way to the host will change how a policy fares there.
func (h *Host) settled(p *rules.Policy, resolver func() *rules.Resolver) bool {
	if h.Current() {
		return true
	}
	if h.Digest == nil || !h.Confirmed(p) {
		return false
	}
	h.displaced.once.Do(func() { h.displaced.names = h.findDisplaced(resolver()) })
	return !h.displaced.names[p.Name]
}

// displacement names the policies that will win or lose QPs when a host catches up. It is worked out when
// it is first needed, as most hosts catch up before anyone asks.
type displacement struct {
	once  sync.Once
	names map[string]bool
}

// findDisplaced names the policies that will win or lose some QP once the host has caught up.
func (h *Host) findDisplaced(resolver *rules.Resolver) map[string]bool {
	names := map[string]bool{}
	for like, resolver := range runsUnder(resolver, h.Devices) {
		d := like[0]
		if !d.Source.HasAgent() {
			continue
		}
		resolve := d.Resolving(resolver)
		for i := range d.Table.Groups {
			group := &d.Table.Groups[i]
			wins := resolve(group).Wins
			for standing := range group.Standings {
				won := standing.Status != policy.Overridden
				if won != wins(standing.Policy) {
					names[standing.Policy] = true
				}
			}
		}
	}
	return names
}

// ManyHostsBehind reports whether more than ten hosts, and more than a tenth of all, have yet to confirm what they were sent.
func (s *Snapshot) ManyHostsBehind() bool {
	behind := 0
	for _, h := range s.Hosts {
		if h.Behind() {
			behind++
		}
	}
	return behind > max(10, len(s.Hosts)/10)
}
