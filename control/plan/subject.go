package plan

import (
	"maps"
	"slices"
	"strings"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// subject is what the plan has found out about one policy.
type subject struct {
	*rules.Policy
	qps policy.Counts
	// tightened is the policy's previous revision, if the new one only tightens it, and otherwise nil.
	tightened *rules.Policy
	// escaping counts the QPs that neither revision of a tightened policy can limit.
	escaping int
	// selected counts the devices that the policy selects, and withAgent those of them that have an agent.
	// able counts the devices with an agent that could enforce the policy.
	selected, withAgent, able int
	// idleUnable are devices that could not enforce it, but have none of its QPs.
	idleUnable []*fleet.Device
	// pacerOnly are real devices that have none of its QPs, and could limit only those that come under qpacer run.
	pacerOnly examples
	// unlisted are real devices whose agents see only the QPs that come under qpacer run.
	unlisted examples
	// inSoftware counts the QPs that the pacer would hold to it.
	inSoftware int
	// cutOff names the selected hosts that cannot be reached.
	cutOff map[string]bool
	// onDrained is set if it selects a host that the plan leaves out.
	onDrained bool
	// matchedOn is the last device on which it matched a QP.
	matchedOn *fleet.Device
	// matched is set if the policy matches a QP on a device that has an agent.
	matched bool
}

func (p *planner) addSubject(of *rules.Policy) {
	p.subjects[of.Name] = &subject{Policy: of, cutOff: map[string]bool{}}
}

func (p *planner) sortedSubjects() []*subject {
	return slices.SortedFunc(maps.Values(p.subjects), func(a, b *subject) int { return strings.Compare(a.Name, b.Name) })
}

// countForSubjects adds the devices of a kind to the counts of each subject that selects them.
func (k *kind) countForSubjects() {
	for _, s := range k.able {
		s.countKind(k)
		s.able += k.devices.count
	}
	for _, judged := range k.doubtful {
		judged.subject.countKind(k)
	}
}

func (s *subject) countKind(k *kind) {
	s.onDrained = s.onDrained || k.onDrained
	s.selected += k.devices.count
	if !k.source.HasAgent() || k.devices.count == 0 {
		return
	}
	s.withAgent += k.devices.count
	for _, host := range k.cutOff {
		s.cutOff[host] = true
	}
	if k.qpsUnlisted {
		s.unlisted.add(k.devices.first, k.devices.count)
	}
}

// noteProspects judges the device itself under its kind's doubtful subjects. Call it right after the device is predicted.
func (p *planner) noteProspects(d *device) {
	for _, judged := range d.kind.doubtful {
		s := judged.subject
		idle := s.matchedOn != d.Device
		if d.Source.HasAgent() {
			s.noteAbility(d.Device, judged.outcome, idle)
		} else if idle {
			p.groups.add(s.Policy, d.Device, result{Outcome: judged.outcome}, 0)
		}
	}
}

// noteAbility notes whether a device with an agent could enforce the subject. outcome is why its hardware could
// not, and idle is set if it has none of the subject's QPs.
func (s *subject) noteAbility(d *fleet.Device, outcome policy.Outcome, idle bool) {
	// Where the hardware cannot, the pacer may be limiting the QPs already.
	limitsQPs := !idle && s.qps.Enforced+s.qps.Pending > 0
	switch {
	case limitsQPs:
		s.able++
	case !idle:
		// Its QPs have been counted as refused.
	case d.Source == rdma.Managed && rules.PacerCouldHelp(outcome.Reason):
		s.able++
		s.pacerOnly.add(d, 1)
	default:
		s.idleUnable = append(s.idleUnable, d)
	}
}

// subjectProspect is what one kind of device could do for a subject, whatever QPs it has.
type subjectProspect struct {
	subject *subject
	outcome policy.Outcome
}

// prospect is what a device could do for a policy, whatever QPs it has.
func prospect(p *rules.Policy, d *fleet.Device) policy.Outcome {
	if d.Source.HasAgent() && !d.Source.CanEnforce() {
		return policy.Outcome{Status: policy.Unsupported, Reason: policy.ObserveOnly}
	}
	return p.Prospect(&d.Target).Outcome
}
