package plan

import (
	"fmt"
	"strings"

	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/wire"
)

// A write is refused for QPs that it could not limit. But any job can make such a QP, and must not keep
// a limit from being lowered on the others. So a change that only tightens is refused only for what it breaks itself.

// tightens reports whether a policy's next revision asks of the devices only what the old one did, at no higher rate.
func tightens(old, next *rules.Policy) bool {
	if old.IsExemption() || next.IsExemption() || next.Kbps > old.Kbps {
		return false
	}
	sameDemands := next.AllowPartial == old.AllowPartial && next.ShapesBursts() == old.ShapesBursts()
	dropsOverwrite := old.Overwrite && !next.Overwrite
	return sameDemands && !dropsOverwrite
}

// escapedAlready reports whether QPs on which a policy will be refused were out of its reach before.
func escapedAlready(reported *stream.QPGroup, expected policy.Standing) bool {
	for was := range reported.Standings {
		if was.Policy == expected.Policy {
			// The old revision may have been overridden there, and so never refused. The device did not support it even so.
			return was.Status.Refused() || expected.Status == policy.Unsupported
		}
	}
	return false
}

// isRefused reports whether the subject keeps the write from being stored.
func (s *subject) isRefused() bool {
	if s.AllowPartial {
		return false
	}
	if s.refusedQPs() > s.escaping {
		return true
	}

	noDeviceAble := s.withAgent > 0 && s.able == 0
	sameDevices := s.tightened != nil && s.tightened.DeviceSelector == s.DeviceSelector
	failedAlready := sameDevices && s.escaping > 0
	return noDeviceAble && !failedAlready
}

// refusedQPs counts the QPs that the subject would win, and could not limit.
func (s *subject) refusedQPs() int { return s.qps.Unsupported + s.qps.Rejected }

// maxReasons keeps a refusal readable. The plan has them all.
const maxReasons = 4

// refusal says why the write must be refused, or is "".
func (p *planner) refusal(plan *wire.Plan) string {
	var refused []string
	for _, s := range p.sortedSubjects() {
		if p.changed[s.Name] && s.isRefused() {
			refused = append(refused, s.Name)
		}
	}
	if len(refused) == 0 {
		return ""
	}

	// Only the first refused policy is explained.
	s := p.subjects[refused[0]]
	parts := []string{s.refusalHeadline()}
	for _, g := range plan.Groups {
		isReason := g.Policy == s.Name && g.Status.Refused() && g.Source.HasAgent()
		if isReason && len(parts) <= maxReasons {
			parts = append(parts, g.Message)
		}
	}
	if len(refused) > 1 {
		parts = append(parts, fmt.Sprintf("Also refused: %.300s.", strings.Join(refused[1:], ", ")))
	}
	parts = append(parts, "Nothing was stored. Narrow a selector, "+wording.AcceptLess.Text+" to limit only the QPs that can be.")
	return strings.Join(parts, " ")
}

func (s *subject) refusalHeadline() string {
	if s.refusedQPs() == 0 {
		return fmt.Sprintf("policy %q cannot be enforced on any QP of the %s that it selects.", s.Name, Count(s.withAgent, "device"))
	}
	return fmt.Sprintf("policy %q cannot be enforced on %d of the %s that it would win.", s.Name, s.refusedQPs(), Count(s.qps.Won(), "QP"))
}
