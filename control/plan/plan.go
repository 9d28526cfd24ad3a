// Package plan predicts what a change will do to the fleet's QPs, and says whether to refuse it. It
// compares two snapshots with the resolver that the agents use, and does no I/O.
package plan

import (
	"slices"

	"qpacer/agent/core"
	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// ForPolicies plans a write. It reports on the policies in written, and on the limits that deleting
// others changes. The refusal is nil, or an error that carries the plan.
func ForPolicies(before, after *fleet.Snapshot, written, deleted []string) (draft *Draft, refusal *wire.Problem) {
	p := newPlanner(before, after)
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
			switch {
			case !adopted && !slices.ContainsFunc(concerned, func(c *rules.Policy) bool { return bearsOn(c, d) }):
			case h.Drained() && d.Source.HasAgent():
				p.leaveOut(h, d)
			default:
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
					groups.add(p, d, fareOf(snapshot, &d.Table.Groups[i], standing), d.Table.Groups[i].QPNs.Len())
				}
			}
		}
	}
	return groups.list()
}

type planner struct {
	before, after *fleet.Snapshot
	was, will     *side
	// concerned are the policies in the request, and changed those of them that differ.
	concerned, changed map[string]bool
	// subjects are the policies that the plan reports on.
	subjects   map[string]*subject
	devices    []*device
	judgements map[*rules.DeviceResolver][]judgement

	forecaster core.Forecaster
	premises   []core.Premise
	// predictions are those of the premises, which are predicted's.
	predictions []core.Prediction
	predicted   *device
	// outlooks are of those of its groups that have one.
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
	// These count QPs, for warnings.
	receivers, unliftable, leftAtMax int
}

// subject is what the plan has found out about one policy.
type subject struct {
	*rules.Policy
	qps policy.Counts
	// tightened, unless it is nil, is the revision that this one only tightens. excused then counts the QPs that were out of its reach too.
	tightened *rules.Policy
	excused   int
	// selected counts devices, withAgent those of them that have one, and able those of these that could enforce it.
	selected, withAgent, able int
	// idleUnable are devices that could not enforce it, but have none of its QPs.
	idleUnable []*fleet.Device
	// pacerOnly are real devices that have none of its QPs, and could limit only those that come under qpacer run.
	pacerOnly []*fleet.Device
	// unlisted are real devices whose agents see only the QPs that come under qpacer run.
	unlisted []*fleet.Device
	// inSoftware counts the QPs that the pacer would hold to it.
	inSoftware int
	cutOff     map[string]bool
	// onDrained is set if it selects a host that the plan leaves out.
	onDrained bool
	// matchedOn is the last device on which it matched a QP.
	matchedOn *fleet.Device
	matched   bool
}

func newPlanner(before, after *fleet.Snapshot) *planner {
	return &planner{
		draft:  &Draft{Plan: &wire.Plan{Accepted: true}, flows: map[flowKey]*flow{}},
		before: before, after: after, was: newSide(before), will: newSide(after), concerned: map[string]bool{}, changed: map[string]bool{},
		subjects: map[string]*subject{}, judgements: map[*rules.DeviceResolver][]judgement{},
		outlooks: map[*stream.QPGroup]outlook{}, raising: map[string]*budget.Terms{}, moved: map[string]bool{},
	}
}

func (p *planner) addSubject(of *rules.Policy) {
	p.subjects[of.Name] = &subject{Policy: of, cutOff: map[string]bool{}}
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
				p.groups.add(s.Policy, d, fare{Outcome: prospect(s.Policy, d)}, 0)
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

// noteProspects judges the device itself under each subject that selects it.
func (p *planner) noteProspects(d *device) {
	for _, judged := range p.judge(d) {
		s := judged.subject
		outcome := judged.outcome
		idle := s.matchedOn != d.Device
		s.selected++
		if !d.Source.HasAgent() {
			if idle {
				p.groups.add(s.Policy, d.Device, fare{Outcome: outcome}, 0)
			}
			continue
		}
		s.withAgent++
		if !d.host.Connected() && !d.host.Maintenance {
			s.cutOff[d.host.Name] = true
		}
		if d.Description.QPsUnlisted {
			s.unlisted = append(s.unlisted, d.Device)
		}
		// What the hardware cannot pace, the pacer can.
		if !outcome.Status.Refused() || s.qps.Enforced+s.qps.Pending > 0 && !idle {
			s.able++
		} else if idle && d.Source == rdma.Managed && rules.PacerCouldHelp(outcome.Reason) {
			s.able = s.able + 1
			s.pacerOnly = append(s.pacerOnly, d.Device)
		} else if idle {
			s.idleUnable = append(s.idleUnable, d.Device)
		}
	}
}

// judgement is what one kind of device could do for a subject.
type judgement struct {
	subject *subject
	outcome policy.Outcome
}

// judge remembers its answers, as like devices share a resolver.
func (p *planner) judge(d *device) []judgement {
	judgements, known := p.judgements[d.resolver]
	if known {
		return judgements
	}
	for _, selecting := range d.resolver.Policies() {
		if s := p.subjects[selecting.Name]; s != nil {
			judgements = append(judgements, judgement{s, prospect(s.Policy, d.Device)})
		}
	}
	p.judgements[d.resolver] = judgements
	return judgements
}

func prospect(p *rules.Policy, d *fleet.Device) policy.Outcome {
	if d.Source.HasAgent() && !d.Source.CanEnforce() {
		return policy.Outcome{Status: policy.Unsupported, Reason: policy.ObserveOnly}
	}
	return p.Prospect(&d.Target).Outcome
}
