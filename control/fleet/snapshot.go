// Package fleet is a replica's picture of the database: policies, hosts, devices and QPs at one
// instant, with what follows from them. Plans, statuses and pages are worked out from it.
//
// A Snapshot and all that it points to are never changed once made, so they need no locks. A new one
// shares every host that has not changed. The package does no I/O.
//
// Start with the types [Snapshot], [Host] and [Device]. [Snapshot.Apply] makes the next snapshot from changed rows,
// [Snapshot.Status] says how a policy fares, and [Snapshot.Rebalance] moves the grants of fleet budgets.
package fleet

import (
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/store/record"
	"qpacer/wire"
)

// Snapshot is the database at one position. The zero Snapshot is an empty database.
type Snapshot struct {
	Position record.Position
	Policies []*Policy      // by name
	Hosts    []*Host        // by name
	Tokens   []record.Token // by name
	// grantRecords are by host.
	grantRecords map[string]*budget.GrantRecord
	// bySecret finds a token by the hash of its secret.
	bySecret map[[sha256.Size]byte]*record.Token
	// grantChanges counts the changes to hosts that may move a grant. While it stands still, no rebalance is needed for them.
	grantChanges uint64
	// doubts is nil in a snapshot that is as it is stored.
	doubts *LeaseDoubts
}

// Policy is a compiled policy, with what is needed to send it to hosts.
type Policy struct {
	*rules.Policy
	// Pushed is the form in which hosts are sent the policy. It is made once, and every push uses the same memory.
	Pushed stream.Policy
	// Unreadable says why the stored policy cannot be read, or is "". Policy is then a stand-in, which selects nothing.
	Unreadable string
	// hash is the policy's part of a host's digest.
	hash hash
	// readAt is the database's time when this replica read the row.
	readAt time.Time
}

// find searches a list that is sorted by name. It returns where the name is, or would be inserted.
func find[T any](sorted []T, name string, nameOf func(T) string) (int, bool) {
	return slices.BinarySearchFunc(sorted, name, func(item T, name string) int { return strings.Compare(nameOf(item), name) })
}

// lookup returns the named item of a list that is sorted by name, or nil.
func lookup[T any](sorted []*T, name string, nameOf func(*T) string) *T {
	if i, found := find(sorted, name, nameOf); found {
		return sorted[i]
	}
	return nil
}

func policyName(p *Policy) string { return p.Name }
func hostName(h *Host) string     { return h.Name }
func deviceName(d *Device) string { return d.Name }

// Policy returns the named policy, or nil.
func (s *Snapshot) Policy(name string) *Policy { return lookup(s.Policies, name, policyName) }

// Host returns the named host, or nil.
func (s *Snapshot) Host(name string) *Host { return lookup(s.Hosts, name, hostName) }

// HostsFrom returns the hosts from a name on.
func (s *Snapshot) HostsFrom(name string) []*Host {
	i, _ := find(s.Hosts, name, hostName)
	return s.Hosts[i:]
}

// WithOnly returns the snapshot as it would be with no hosts but these, which must exist and be named in order.
func (s *Snapshot) WithOnly(hosts []string) *Snapshot {
	part := *s
	part.Hosts = make([]*Host, len(hosts))
	for i, name := range hosts {
		part.Hosts[i] = s.Host(name)
	}
	return &part
}

// Token returns the token whose secret has this hash, or nil.
func (s *Snapshot) Token(secret [sha256.Size]byte) *record.Token { return s.bySecret[secret] }

// Resolver returns a new resolver for the snapshot's policies.
func (s *Snapshot) Resolver() *rules.Resolver {
	policies := make([]*rules.Policy, 0, len(s.Policies))
	for _, p := range s.Policies {
		if p.Unreadable == "" {
			policies = append(policies, p.Policy)
		}
	}
	return rules.NewResolver(policies)
}

// lazyResolver puts off making a resolver until one is needed. Only one goroutine may use the result.
func (s *Snapshot) lazyResolver() func() *rules.Resolver {
	var resolver *rules.Resolver
	return func() *rules.Resolver {
		if resolver == nil {
			resolver = s.Resolver()
		}
		return resolver
	}
}

// Expired returns the policies that have run out.
func (s *Snapshot) Expired(now time.Time) (expired []*Policy) {
	for _, p := range s.Policies {
		if p.Expired(now) {
			expired = append(expired, p)
		}
	}
	return expired
}

// Size counts the fleet.
func (s *Snapshot) Size() wire.Fleet {
	size := wire.Fleet{Hosts: len(s.Hosts)}
	for _, h := range s.Hosts {
		size.Devices += len(h.Devices)
		size.QPs += h.QPs
		if h.Connected() {
			size.HostsConnected++
		} else if !h.HasAgent() {
			size.HostsWithoutAgent++
		}
	}
	return size
}
