package rules

import (
	"math"

	"qpacer/policy"
)

// Level is how much of the policy language and of the stream an agent understands.
//
// Raise CurrentLevel in the first change after a release that an agent of that release would get wrong:
// a new field or value of a policy that hosts act on, new selector syntax, or a new field of stream.Push.
// Then make levelOf return it for the policies that use the new thing, and only for those, so that the
// others keep working on older agents. A server sends a new field of a push only to a host of that level.
// A new field of a report needs no level, as long as a server can do without it.
//
//	1: the first under qpacer.v2
//	2: a grant's parts may be by path, and say more of their QPs
//	3: standard reserves, and reports that send their lists as changes
type Level uint32

const (
	// CurrentLevel is this release's.
	CurrentLevel Level = 3
	// PathsLevel is the first that reads all of a budget.Part.
	PathsLevel Level = 2
	// ReservesLevel is the first that reads budget.Grants.ReserveSplit.
	ReservesLevel Level = 3
	// unknownLevel is above every agent's.
	unknownLevel Level = math.MaxUint32
)

// levelOf returns the lowest level at which an agent enforces all that a spec says.
func levelOf(policy.Spec) Level { return 1 }

// Unintelligible stands in for a policy that this release does not wholly understand. It limits and
// exempts nothing, and is unsupported, agent_outdated on every QP that it may match: a selector that
// cannot be read matches all.
func Unintelligible(spec policy.Spec, revision int64) *Policy {
	p := &Policy{Spec: spec, Revision: revision, Tenant: policy.TenantOf(spec.Name), Level: unknownLevel}
	if spec.RateKbps != nil {
		p.Kbps = *spec.RateKbps
	}
	p.devices, _ = ParseDeviceSelector(spec.DeviceSelector)
	p.qps, _ = ParseQPSelector(spec.QPSelector)
	return p
}
