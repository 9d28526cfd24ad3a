package plan

import (
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
)

// A write is refused for QPs that it could not limit. But any job can make such a QP, and must not keep
// a limit from being lowered on the others. So a change that only tightens is refused only for what it breaks itself.

// tightens reports whether a policy's next revision asks of the devices only what the old one did, at no higher rate.
func tightens(old, next *rules.Policy) bool {
	return !old.IsExemption() && !next.IsExemption() && next.Kbps <= old.Kbps &&
		next.AllowPartial == old.AllowPartial && next.ShapesBursts() == old.ShapesBursts() && (next.Overwrite || !old.Overwrite)
}

// escapedAlready reports whether QPs on which a policy will be refused were out of its reach before.
func escapedAlready(reported *stream.QPGroup, expected policy.Standing) bool {
	for was := range reported.Standings {
		if was.Policy == expected.Policy {
			// What a device does not support, it did not for a policy that lost either.
			return was.Status.Refused() || expected.Status == policy.Unsupported
		}
	}
	return false
}

// isRefused reports whether the subject keeps the write from being stored.
func (s *subject) isRefused() bool {
	noDeviceAble := s.withAgent > 0 && s.able == 0
	if s.tightened != nil && s.tightened.DeviceSelector == s.DeviceSelector {
		noDeviceAble = noDeviceAble && s.excused == 0
	}
	return !s.AllowPartial && (s.qps.Unsupported+s.qps.Rejected > s.excused || noDeviceAble)
}
