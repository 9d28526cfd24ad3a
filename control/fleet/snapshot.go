// Package fleet is a replica's picture of the database: policies, hosts, devices and QPs at one
// instant, with what follows from them. Plans, statuses and pages are worked out from it.
//
// A Snapshot and all that it points to are never changed once made, so they need no locks. A new one
// shares every host that has not changed. The package does no I/O.
package fleet

import (
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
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
	bySecret     map[[sha256.Size]byte]*record.Token
	// stirred counts the changes to hosts that may move a grant.
	stirred uint64
	// doubts is nil in a snapshot that is as it is stored.
	doubts *LeaseDoubts
}

// Policy is a policy with its part in hosts' digests.
type Policy struct {
	*rules.Policy
	// Pushed is what hosts are sent of it. All pushes share its shares.
	Pushed stream.Policy
	// Unreadable says why the stored policy cannot be read, or is "". Policy is then a stand-in, which selects nothing.
	Unreadable string
	hash       hash
	// readAt is the database's time when this replica read the row, as it is in Host.
	readAt time.Time
}

// Host is a host with its devices.
type Host struct {
	record.Host
	// Labels are those in force.
	Labels    rdma.Labels
	Overrides stream.Overrides
	Devices   []*Device // by name
	// bid is never nil.
	bid *budget.Bid
	bidding
	held []string // the names in MayHold, in order
	// Desired are the policies that select one of the agent's devices, by name. DesiredDigest names
	// them together with the overrides.
	Desired       []*Policy
	DesiredDigest string
	// current is kept because each waiting request asks it of every host, in every snapshot.
	current bool
	// displaced is nil while the host is current.
	displaced *displacement
	// placement names the labels and devices by which Desired was chosen.
	placement string
	// qpKeys are the labels of a QP that those look at.
	qpKeys []string
	// Tally counts, for each policy, the QPs that the agent has reported.
	Tally map[string]policy.Counts
	QPs   int
	// tenants are those of its QPs, in order.
	tenants []string
	// statuses has a bit for each of policy.QPStatuses that some QP has.
	statuses         uint8
	hasUnenforcedQPs bool
	// lingering counts, for each policy, the QPs that it no longer matches and that keep its limit.
	lingering map[string]int

	// unrecorded is set while its replica cannot store what it reports.
	unrecorded bool

	unreadableBid string
	readAt        time.Time
	// damaged is set if some stored part of what the agent reported cannot be read. unplaced implies it.
	damaged, unplaced bool
	// bystander is set while a host that could enforce nothing is away. It holds no limit, so it counts
	// in no policy's hosts, and its QPs are resolved here like those of a device with no agent.
	bystander bool
}

// Device is a device with its QPs.
type Device struct {
	*record.Device
	Target rules.Target
	// Table is never nil. Its shapers are the agent's, or where there is none say that nothing enforces. Its groups
	// have every label that the host's policies look at, and the roster has the others.
	Table  *stream.QPTable
	roster *stream.Roster
	QPs    int

	unreadableTable, unreadableRoster string
}

// QP returns one of a group's QPs.
func (d *Device) QP(group *stream.QPGroup, qpn uint32) rdma.QP {
	return d.roster.Complete(d.Table.QP(group, qpn))
}

// Unfolded returns the device with groups that have the labels under some sorted keys too.
func (d *Device) Unfolded(keys []string) *Device {
	if table := d.roster.Unfold(d.Table, keys); table != d.Table {
		d = new(*d)
		d.Table = table
	}
	return d
}

func find[T any](sorted []T, name string, nameOf func(T) string) (int, bool) {
	return slices.BinarySearchFunc(sorted, name, func(item T, name string) int { return strings.Compare(nameOf(item), name) })
}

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

// Device returns the named device, or nil. The host may be nil.
func (h *Host) Device(name string) *Device {
	if h == nil {
		return nil
	}
	return lookup(h.Devices, name, deviceName)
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

// Connected reports whether a stream holds the host's lease.
func (h *Host) Connected() bool { return h.Connection != "" }

// Drained reports whether the host is away and in maintenance. It then degrades nothing, and is charged nothing.
func (h *Host) Drained() bool { return h.Maintenance && !h.Connected() }

// Current reports whether what is stored of the host is the result of its present policies and labels.
func (h *Host) Current() bool { return h.current }

// Behind reports whether the host, which may be nil, is connected and not yet current.
func (h *Host) Behind() bool {
	return h != nil && h.Connected() && !h.Current() && !h.unplaced && !h.Withheld()
}

// Stale reports whether what is stored of the device may no longer be so, although it has an agent.
func (h *Host) Stale(d *Device) bool {
	return d.Source.HasAgent() && (!h.Vouches() || h.Digest == nil)
}

// Live reports whether the device is connected.
func (h *Host) Live(d *Device) bool { return d.Source.HasAgent() && !d.Missing && h.Connected() }

// Desires reports whether the named policy selects one of the agent's devices.
func (h *Host) Desires(name string) bool {
	_, found := find(h.Desired, name, policyName)
	return found
}

// HasAgent reports whether an agent speaks for the host, connected or not.
func (h *Host) HasAgent() bool {
	return h.Connected() || slices.ContainsFunc(h.Devices, func(d *Device) bool { return d.Source.HasAgent() })
}

// Has reports whether some QP of the host has this status.
func (h *Host) Has(status policy.Status) bool { return h.statuses&statusBit(status) != 0 }

func statusBit(status policy.Status) uint8 { return 1 << slices.Index(policy.QPStatuses, status) }

// SlotsUsed is how many of the device's shapers or rate-table entries are taken.
func (d *Device) SlotsUsed() int { return SlotsUsed(d.Description.Driver, d.Table) }

// SlotsUsed is how many shapers or rate-table entries these QPs take. Limits that differ only in
// their burst count as one entry, as reports leave bursts out.
func SlotsUsed(driver rdma.Driver, table *stream.QPTable) int {
	qps := 0
	rates := map[rdma.Kbps]bool{}
	for i := range table.Groups {
		if group := &table.Groups[i]; group.Shaper.AppliedKbps != 0 && group.Shaper.Mechanism != policy.Software {
			qps += group.QPNs.Len()
			rates[group.Shaper.AppliedKbps] = true
		}
	}
	return rules.TraitsOf(driver).Slots.Used(qps, len(rates))
}
