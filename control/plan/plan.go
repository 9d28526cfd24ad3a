// Package plan predicts what a change will do to the fleet's QPs, and says whether to refuse it. It
// compares two snapshots with the resolver that the agents use, and does no I/O.
//
// Start with ForPolicies. survey.go picks the devices that a write touches, and predict.go works out what becomes of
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
	p.survey(p.addPolicies(slices.Concat(written, deleted)))
	return p.planWrite()
}

// planWrite is plan with the warnings and the refusal that a write of policies may have.
func (p *planner) planWrite() (draft *Draft, refusal *wire.Problem) {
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

// addPolicies takes in the policies of a write. It returns the revisions, old and new, whose selectors say where to look.
func (p *planner) addPolicies(names []string) (revisions []*rules.Policy) {
	for _, name := range names {
		old := p.before.Policy(name)
		next := p.after.Policy(name)
		p.concerned[name] = true
		p.changed[name] = old != next

		if next != nil {
			p.addSubject(next.Policy)
			if old != nil && tightens(old.Policy, next.Policy) {
				p.subjects[name].tightened = old.Policy
			}
			revisions = append(revisions, next.Policy)
		}

		mayLeaveDevices := old != nil && (next == nil || old.DeviceSelector != next.DeviceSelector)
		if mayLeaveDevices {
			revisions = append(revisions, old.Policy)
		}
	}
	return revisions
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
		d := h.Device(name)
		p.addDevice(h, d, p.kindOf(d, p.will.resolver()), true)
		p.was.remember(d)
	}
	p.plan()
	return p.draft
}

// planner holds the work of one plan. was and will are the fleet's two sides: before the change, and after it.
type planner struct {
	before, after *fleet.Snapshot
	was, will     *side
	// concerned are the policies in the request, and changed those of them that differ.
	concerned, changed map[string]bool
	// subjects are the policies that the plan reports on.
	subjects map[string]*subject
	// kinds count all the devices that the change selects.
	kinds     []*kind
	kindByKey map[kindKey]*kind
	// devices are those of them that need a look of their own, in the order of their hosts.
	devices []*device

	forecaster core.Forecaster
	// premises is the forecaster's input, kept only so that its memory is used again.
	premises []core.Premise
	// predictions are the forecaster's answers for the device predicted. They serve again for the like devices that follow it.
	predictions []core.Prediction
	predicted   *device
	// outlooks are those of predicted's groups that draw on budgets, or did.
	outlooks map[*stream.QPGroup]outlook

	// raising has, by name, the budgets of the QPs that the plan raises.
	raising map[string]*budget.Terms
	// moved names the budgets of the QPs whose share the plan may move.
	moved map[string]bool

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
		before:    before,
		after:     after,
		was:       newSide(before),
		will:      newSide(after),
		concerned: map[string]bool{},
		changed:   map[string]bool{},
		subjects:  map[string]*subject{},
		kindByKey: map[kindKey]*kind{},
		outlooks:  map[*stream.QPGroup]outlook{},
		raising:   map[string]*budget.Terms{},
		moved:     map[string]bool{},
		draft:     &Draft{Plan: &wire.Plan{Accepted: true}, flows: map[flowKey]*flow{}},
	}
}

// plan predicts every touched device, and fills in all of the plan but its traffic.
func (p *planner) plan() *wire.Plan {
	plan := p.draft.Plan
	for _, k := range p.kinds {
		k.countForSubjects()
	}
	for _, d := range p.devices {
		if d.touched {
			p.predict(d)
		}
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
	plan.Budgets = budgets
	plan.Warnings = append(plan.Warnings, warnings...)

	p.prepareLoad()
	return plan
}
