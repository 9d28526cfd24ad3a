package hostlink

import (
	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
)

// told is what a host holds once it has taken in every push of its stream.
type told struct {
	digest string
	// known is false until the stream's first push. The digest is then the host's own word, and the rest is empty.
	known        bool
	policies     *fleet.PolicySet
	grantsSerial int64
}

// next returns what the host has yet to be told, or nil, and what it will hold then.
func (t told) next(snapshot *fleet.Snapshot, hostName string, differences *differences) (*stream.Push, told) {
	// A database that has never held a policy is more likely lost than meant to lift every limit.
	if snapshot.Position.Revision == 0 {
		return nil, t
	}
	host := snapshot.Host(hostName)
	if host == nil || host.Unplaced() || host.Withheld() {
		return nil, t
	}

	grants := snapshot.GrantRecord(hostName).Grants(snapshot.Position.DatabaseID)
	// An agent that has gone back a release would refuse a push with standard reserves. The next rebalance gives it grants instead.
	if host.Level < rules.ReservesLevel {
		grants.ReserveSplit = 0
		grants.Unreserved = nil
	}
	if host.Level < rules.PathsLevel {
		grants = grants.BySharer()
	}
	samePolicies := host.DesiredDigest == t.digest
	if samePolicies && t.known && grants.Serial == t.grantsSerial {
		return nil, t
	}

	push := &stream.Push{Digest: host.DesiredDigest, Labels: host.Overrides, Grants: grants}
	if !samePolicies {
		push.Whole = !t.known
		difference := differences.between(t.policies, host.PolicySet)
		push.Policies = difference.changed
		push.Removed = difference.removed
	}
	return push, told{digest: push.Digest, known: true, policies: host.PolicySet, grantsSerial: grants.Serial}
}
