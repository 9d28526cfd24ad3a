package plan

import (
	"cmp"
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// How many devices, and how many winning policies, a group names at most.
const (
	maxExamples = 3
	maxWinners  = 10
)

// Present groups the QPs that a policy's status counts, as their hosts last reported them.
func Present(snapshot *fleet.Snapshot, p *rules.Policy) []wire.Group {
	groups := grouper{present: true}
	for _, h := range snapshot.Hosts {
		if _, matches := h.Tally[p.Name]; !matches || h.Drained() {
			continue
		}
		confirmed := h.Confirmed(p)
		for _, d := range h.Devices {
			if d.Source.HasAgent() {
				groups.addReported(snapshot, p, d, confirmed)
			}
		}
	}
	return groups.list()
}

// addReported takes in the QPs of a device that a policy matches. confirmed says whether the report is of this revision.
func (g *grouper) addReported(snapshot *fleet.Snapshot, p *rules.Policy, d *fleet.Device, confirmed bool) {
	for i := range d.Table.Groups {
		qps := &d.Table.Groups[i]
		for standing := range qps.Standings {
			if standing.Policy != p.Name {
				continue
			}
			if !confirmed {
				standing.Outcome = fleet.Unconfirmed(standing.Outcome)
			}
			g.add(p, d, resultOf(snapshot, qps, standing), qps.QPNs.Len())
		}
	}
}

// grouper gathers QPs by policy, status, reason and kind of device.
type grouper struct {
	// present is set for what hosts have reported, as against what is expected.
	present bool
	groups  map[groupKey]*group
}

// groupKey is what the QPs of one group have in common.
type groupKey struct {
	policy *rules.Policy
	result result
	model  string
	source rdma.Source
	// types sets apart cards of one model that have no agent and could limit different QPs.
	types string
}

// result is an outcome with its particulars: the mechanism that holds the limit, or the cause that keeps the agent from the QPs.
type result struct {
	policy.Outcome
	mechanism policy.Mechanism
	cause     string
	// winner is the policy that takes overridden QPs. It is "" in a groupKey, so that different winners make one group.
	winner string
}

func resultOf(snapshot *fleet.Snapshot, group *stream.QPGroup, standing policy.Standing) result {
	outcome := standing.Outcome
	switch {
	case outcome.Status == policy.Enforced || outcome.Reason == policy.NotShaping:
		return result{Outcome: outcome, mechanism: group.Shaper.Mechanism}
	case outcome.Reason == policy.Unreachable:
		return result{Outcome: outcome, cause: group.Unreachable}
	case outcome.Status == policy.Overridden:
		return result{Outcome: outcome, winner: winningCap(snapshot, group, standing.Policy)}
	}
	return result{Outcome: outcome}
}

// winningCap names the cap or exemption that has overridden the policy loser on these QPs. A budget overrides
// nothing, and a tenant's cap overrides only the same tenant's other caps.
func winningCap(snapshot *fleet.Snapshot, group *stream.QPGroup, loser string) (winner string) {
	for standing := range group.Standings {
		if standing.Status == policy.Overridden {
			continue
		}
		// A host that is cut off may still follow a policy that has been deleted.
		p := snapshot.Policy(standing.Policy)
		isBudget := p != nil && p.IsBudget() || slices.Contains(group.Shaper.Budgets, standing.Policy)
		switch tenant := policy.TenantOf(standing.Policy); {
		case isBudget:
		case tenant == "":
			winner = standing.Policy
		case tenant == policy.TenantOf(loser) && !standing.Status.Refused():
			return standing.Policy
		}
	}
	return winner
}

// group is a wire.Group while it is gathered. first is its first device, and last is the one most recently added.
type group struct {
	wire.Group
	first, last *fleet.Device
}

// add takes in some QPs of a device. All calls for one device must come in a row, or the device counts twice.
func (g *grouper) add(p *rules.Policy, d *fleet.Device, result result, qps int) {
	winner := result.winner
	result.winner = ""
	model := cmp.Or(string(d.Description.Model), string(d.Description.Driver))
	key := groupKey{policy: p, result: result, model: model, source: d.Source}
	if !d.Source.HasAgent() {
		key.types = rdma.Join(p.Prospect(&d.Target).Types)
	}

	into := g.groups[key]
	if into == nil {
		into = &group{first: d, Group: wire.Group{
			Standing:  policy.Standing{Policy: p.Name, Outcome: result.Outcome},
			Mechanism: result.mechanism,
			Model:     model,
			Source:    d.Source,
			QPTypes:   append([]rdma.QPType{}, p.Prospect(&d.Target).Types...),
		}}
		if g.groups == nil {
			g.groups = map[groupKey]*group{}
		}
		g.groups[key] = into
	}

	into.QPs += qps
	if winner != "" && len(into.Winners) < maxWinners && !slices.Contains(into.Winners, winner) {
		into.Winners = append(into.Winners, winner)
	}

	if into.last != d {
		into.last = d
		into.Devices++
		if len(into.Examples) < maxExamples {
			into.Examples = append(into.Examples, d.Host+"/"+d.Name)
		}
	}
}

// byUrgency orders statuses so that trouble comes first.
var byUrgency = []policy.Status{policy.Rejected, policy.Unsupported, policy.Pending, policy.Enforced, policy.Exempt, policy.Overridden}

// list returns the groups in order, each with its sentence.
func (g *grouper) list() []wire.Group {
	list := make([]wire.Group, 0, len(g.groups))
	for key, group := range g.groups {
		group.Message = sentence(&group.Group, key.policy, group.first.Description, g.present)
		if key.result.cause != "" {
			group.Message += " The cause: " + key.result.cause + "."
		}
		list = append(list, group.Group)
	}

	slices.SortFunc(list, func(a, b wire.Group) int {
		return cmp.Or(
			cmp.Compare(a.Policy, b.Policy),
			cmp.Compare(slices.Index(byUrgency, a.Status), slices.Index(byUrgency, b.Status)),
			cmp.Compare(a.Reason, b.Reason),
			cmp.Compare(a.Model, b.Model),
			cmp.Compare(a.Source, b.Source),
			cmp.Compare(a.Message, b.Message))
	})
	return list
}
