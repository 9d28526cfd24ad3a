// Package plan predicts what a change will do to the fleet's QPs, and says whether to refuse it. It
// compares two snapshots with the resolver that the agents use, and does no I/O.
//
// Start with ForPolicies. It picks the devices that a write bears on, and predict.go works out what becomes of
// each one's QPs. The result is a Draft, to which the caller adds the measured traffic. Any goroutine may make
// a plan, but only one may use a Draft at a time.
package plan

import (
	"slices"

	"qpacer/agent/core"
	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/wording"
	"qpacer/wire"
)

// ForPolicies plans a write. It reports on the policies in written, and on the limits that deleting
// others changes. The refusal is nil, or an error that carries the plan.
func ForPolicies(before, after *fleet.Snapshot, written, deleted []string) (draft *Draft, refusal *wire.Problem) {
	p := newPlanner(before, after)
	// concerned has the revisions, old and new, whose selectors say where to look.
	var concerned []*rules.Policy
	for _, name := range slices.Concat(written, deleted) {
		old := before.Policy(name)
		next := after.Policy(name)
		p.concerned[name] = true
		p.changed[name] = old != next
		if next != nil {
			p.addSubject(next.Policy)
			if old != nil && tightens(old.Policy, next.Policy) {
				p.subjects[name].tightened = old.Policy
			}
			concerned = append(concerned, next.Policy)
		}
		if old != nil && (next == nil || old.DeviceSelector != next.DeviceSelector) {
			concerned = append(concerned, old.Policy)
		}
	}

	for i, h := range after.Hosts {
		// A host that gives up another database's policies loses them wherever they are.
		adopted := before.Hosts[i].Withheld() && !h.Withheld()
		if adopted {
			for _, name := range h.PoliciesItMayHold() {
				p.concerned[name] = true
			}
		} else if !slices.ContainsFunc(concerned, func(c *rules.Policy) bool { return c.MaySelect(h.Name) }) {
			continue
		}
		for _, d := range h.Devices {
			bears := func(c *rules.Policy) bool { return bearsOn(c, d) }
			if !adopted && !slices.ContainsFunc(concerned, bears) {
				continue
			}
			if h.Drained() && d.Source.HasAgent() {
				p.leaveOut(h, d)
			} else {
				p.addDevice(h, d)
			}
		}
	}

	plan := p.plan()
	plan.Warnings = append(p.policyWarnings(), plan.Warnings...)
	plan.Warnings = append(plan.Warnings, p.idleDeviceWarnings()...)
	if detail := p.refusal(plan); detail != "" {
		plan.Accepted = false
		refusal = wire.Unenforceable.Errorf("%s", detail)
		refusal.Remedy = wording.AcceptLess
		refusal.Plan = plan
	}
	return p.draft, refusal
}

// ForDevices plans a change to some devices of one host, and reports on every policy that selects them.
// Such a change is never refused.
func ForDevices(before, after *fleet.Snapshot, host string, devices []string) *Draft {
	p := newPlanner(before, after)
	for _, next := range after.Policies {
		p.concerned[next.Name] = true
		p.addSubject(next.Policy)
	}
	h := after.Host(host)
	for _, name := range devices {
		p.addDevice(h, h.Device(name))
		p.was.remember(h.Device(name))
	}
	p.plan()
	return p.draft
}

// Present groups the QPs that a policy's status counts, as their hosts last reported them.
func Present(snapshot *fleet.Snapshot, p *rules.Policy) []wire.Group {
	groups := grouper{present: true}
	for _, h := range snapshot.Hosts {
		if _, matches := h.Tally[p.Name]; !matches || h.Drained() {
			continue
		}
		confirmed := h.Confirmed(p)
		for _, d := range h.Devices {
			for i := range d.Table.Groups {
				for standing := range d.Table.Groups[i].Standings {
					if standing.Policy != p.Name || !d.Source.HasAgent() {
						continue
					}
					if !confirmed {
						standing.Outcome = fleet.Unconfirmed(standing.Outcome)
					}
					groups.add(p, d, resultOf(snapshot, &d.Table.Groups[i], standing), d.Table.Groups[i].QPNs.Len())
				}
			}
		}
	}
	return groups.list()
}

// planner holds the work of one plan. was and will are the fleet's two sides: before the change, and after it.
type planner struct {
	before, after *fleet.Snapshot
	was, will     *side
	// concerned are the policies in the request, and changed those of them that differ.
	concerned, changed map[string]bool
	// subjects are the policies that the plan reports on.
	subjects  map[string]*subject
	devices   []*device
	prospects map[*rules.DeviceResolver][]subjectProspect

	forecaster core.Forecaster
	premises   []core.Premise
	// predictions are the forecaster's answers for the device predicted. They serve again for the like devices that follow it.
	predictions []core.Prediction
	predicted   *device
	// outlooks are those of predicted's groups that draw on budgets, or did.
	outlooks map[*stream.QPGroup]outlook
	// raising are the budgets of the QPs that the plan raises, and moved those of the QPs whose share it may move. Both are by name.
	raising map[string]*budget.Terms
	moved   map[string]bool

	draft *Draft
	// qpsOfGroup counts the QPs of lastGroup that have been predicted.
	lastGroup  placedGroup
	qpsOfGroup int

	groups  grouper
	changes wire.Changes
	// drained are the hosts that the plan leaves out.
	drained []*fleet.Host
	// These count QPs for warnings: those that mostly receive, those whose new limit could not be fully lifted later,
	// and those whose old limit cannot be fully lifted now.
	receivers, unliftable, leftAtMax int
}

func newPlanner(before, after *fleet.Snapshot) *planner {
	return &planner{
		draft:  &Draft{Plan: &wire.Plan{Accepted: true}, flows: map[flowKey]*flow{}},
		before: before, after: after, was: newSide(before), will: newSide(after), concerned: map[string]bool{}, changed: map[string]bool{},
		subjects: map[string]*subject{}, prospects: map[*rules.DeviceResolver][]subjectProspect{},
		outlooks: map[*stream.QPGroup]outlook{}, raising: map[string]*budget.Terms{}, moved: map[string]bool{},
	}
}

// leaveOut passes over a device of a host that is away for maintenance, as a status does.
func (p *planner) leaveOut(h *fleet.Host, d *fleet.Device) {
	if n := len(p.drained); n == 0 || p.drained[n-1] != h {
		p.drained = append(p.drained, h)
	}
	for _, selecting := range p.resolverFor(d).Policies() {
		if s := p.subjects[selecting.Name]; s != nil {
			s.onDrained = true
		}
	}
}

func (p *planner) plan() *wire.Plan {
	plan := p.draft.Plan
	for _, d := range p.devices {
		p.predict(d)
		p.noteProspects(d)
	}

	for _, s := range p.subjects {
		plan.QPs.Add(s.qps)
		// With nothing else to show, the devices themselves are the reason for a refusal.
		if s.able == 0 && !s.matched {
			for _, d := range s.idleUnable {
				p.groups.add(s.Policy, d, result{Outcome: prospect(s.Policy, d)}, 0)
			}
		}
	}

	plan.Changes = p.changes
	plan.Groups = p.groups.list()
	plan.Warnings = p.qpWarnings()
	budgets, warnings := p.budgetPlans()
	p.prepareLoad()
	plan.Budgets = budgets
	plan.Warnings = append(plan.Warnings, warnings...)
	return plan
}
