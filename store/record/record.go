// Package record holds the database's rows as Go values. It is apart from store so that code which only
// computes on them links no database driver.
package record

import (
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/rdma"
	"qpacer/wire"
)

// Position is a point in the database's history. The zero Position is before all of it.
type Position struct {
	// Incarnation changes with anything that can take the database back in time: a restart, a crash,
	// a failover or a restore.
	Incarnation string
	// DatabaseID changes when a dump is restored, and not with a restart.
	DatabaseID string
	// Revision counts the writes of policies.
	Revision int64
	// Version counts all writes of intent, those of policies included.
	Version int64
	// Tick counts the writes to the fleet: its hosts, devices and QPs.
	Tick int64
	// Tokens is the version at which a token was last made or revoked.
	Tokens int64
	// Purged is the tick at which a host or device was last deleted.
	Purged int64
}

// Follows reports whether p is the same as an earlier position, or comes later in the same history.
func (p Position) Follows(earlier Position) bool {
	return p.Incarnation == earlier.Incarnation && p.Version >= earlier.Version && p.Tick >= earlier.Tick
}

// Delta is all that happened between two positions, as of one instant.
type Delta struct {
	Position Position
	Now      time.Time
	// Policies and Tokens each list all that exist, if one has changed; otherwise they are nil.
	Policies []Policy
	Tokens   []Token
	// GrantRecords are those that have changed, or all if Remaining is there.
	GrantRecords []GrantRecord
	Hosts        []Host
	// Answers are of hosts that were there at the earlier position, and are not in Hosts.
	Answers []Answer
	Devices []Device
	// QPs and Rosters are encoded. A device that has a blob in Rosters has one in QPs too.
	QPs, Rosters []Blob
	// Remaining lists every host and device, if some have been deleted; otherwise it is nil.
	Remaining []DeviceKey
}

// Policy is a stored policy.
type Policy struct {
	Name     string
	Revision int64
	// Form is for DecodePolicy. It is nil if the row is unchanged.
	Form []byte
}

// GrantRecord is a host's stored grants and charges.
type GrantRecord struct {
	Host string
	*budget.GrantRecord
}

// Token is a stored token.
type Token struct {
	wire.Identity
	CreatedAt time.Time
	SHA256    []byte
}

// Host is a stored host.
type Host struct {
	Name string
	// Patch is the operator's labels, and OwnLabels the agent's.
	Patch     rdma.LabelPatch
	OwnLabels rdma.Labels
	// Generation is part of the host's digest. A write moves it on to give the host a digest that it has never acknowledged.
	Generation int64
	// Relabelled is the Generation that the last change to the operator's labels gave it.
	Relabelled int64
	// Connection is "" unless a stream holds the lease.
	Connection string
	// LastSeen moves on without a tick while the host is connected.
	LastSeen *time.Time
	// Digest is nil from the start of a stream until its first report is stored.
	Digest *string
	// Confirmation says for which policies the stored QPs speak, whatever the digest.
	Confirmation Confirmation
	// Oversized, unless it is "", says why the QPs and the bid of its last report were not stored.
	Oversized string
	// MayHold names the policies that the host may hold: those that it reported, and those that have been sent since.
	MayHold *stream.List
	// Bid is for stream.DecodeBid. Shapes are those of the bid, unless that was stored with its own.
	Bid         []byte
	Shapes      *stream.List
	Maintenance bool
	// Unheard is set from the start of an incarnation until the host reports.
	Unheard bool
	// Restored is set from when a dump is restored until the host reports. Nobody knows what it was sent after the dump.
	Restored bool
	// Foreign names the policies that the host came with and that the database has never had, separated by commas.
	Foreign string
	// Level is the agent's. It is 0 until an agent has connected under this protocol.
	Level rules.Level
	// ContestedSince is set while another agent asks for the name.
	ContestedSince *time.Time
	// OutdatedSince is set if an earlier release refused the host's agent as too old, and no agent has connected since.
	OutdatedSince *time.Time
	// Unreadable says which column could not be read and why, or is "".
	Unreadable string
}

// Answer is the part of a Host that a push and its acknowledgement change.
type Answer struct {
	Host            string
	Digest          *string
	Confirmation    Confirmation
	MayHold, Shapes *stream.List
	Unreadable      string
}

// Confirmation describes the set of policies whose results a host last reported. The zero Confirmation is no set.
type Confirmation struct {
	// Placement names the labels and devices by which the set was chosen.
	Placement string `json:"placement,omitempty"`
	// Revision is the database's at the time. The set had every policy up to it that selects the host.
	Revision int64 `json:"revision,omitempty"`
	// Lapse, unless it is zero, leaves out the policies that had expired by then.
	Lapse time.Time `json:"lapse,omitzero"`
}

// DeviceKey names a device, or with no Name a host.
type DeviceKey struct{ Host, Name string }

// Device is a stored device.
type Device struct {
	DeviceKey
	Source      rdma.Source
	Description rdma.Device
	// Patch is the operator's labels.
	Patch rdma.LabelPatch
	// Missing is set if the host's agent no longer has the device.
	Missing    bool
	Findings   []wire.Finding
	ObservedAt time.Time
	// Unreadable says which column could not be read and why, or is "".
	Unreadable string
}

// Blob is an encoded part of a device: its QPs, roster or traffic.
type Blob struct {
	DeviceKey
	Data []byte
}
