package fleet

import (
	"crypto/sha256"
	"slices"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// Host is a host's stored row with its devices, and all that follows from them and from the policies.
type Host struct {
	record.Host
	// Labels are those in force: the agent's own, with the operator's over them.
	Labels    rdma.Labels
	Overrides stream.Overrides
	Devices   []*Device // by name
	// hasAgentDevice is kept because each write of a policy asks it of every host.
	hasAgentDevice bool
	// readAt is the database's time when this replica read the row.
	readAt time.Time

	// bid is the row's Bid, decoded, with its Shapes. It is never nil. bidHash is of the bytes.
	bid     *budget.Bid
	bidHash [sha256.Size]byte
	bidding

	// PolicySet is never nil. DesiredDigest names its policies together with the overrides, whose hash is ownHash.
	*PolicySet
	DesiredDigest string
	ownHash       hash
	// current is whether Digest equals DesiredDigest. It is kept because each waiting request asks it of every host.
	current bool
	// displaced is nil while the host is current.
	displaced *displacement
	// placement is a hash of the labels and devices by which Desired was chosen.
	placement string

	// Tally counts, for each policy, the QPs that the agent has reported.
	Tally map[string]policy.Counts
	QPs   int
	// Classes are those of its QPs, with the labels that its policies look at. A class may be listed twice.
	Classes []rdma.Class
	// tenants are those of its QPs, in order.
	tenants []string
	// statuses has a bit for each of policy.QPStatuses that some QP has.
	statuses         uint8
	hasUnenforcedQPs bool
	// lingering counts, for each policy, the QPs that it no longer matches and that keep its limit.
	lingering map[string]int

	// membership is never nil.
	membership *membership

	// unrecorded is set while the host's replica cannot store what the host reports.
	unrecorded bool
	// unreadableBid says why the stored bid cannot be read, or is "".
	unreadableBid string
	// damaged is set if some part of what the agent reported cannot be read, or was too large to store.
	damaged bool
	// unplaced is set if the labels or a device cannot be read, so that nobody knows which policies select the host.
	unplaced bool
	// excused is set while the host is away and could enforce nothing anyway. Such a host holds no limit, so it counts
	// in no policy's hosts, and its QPs are resolved here like those of a device with no agent.
	excused bool
}

// Device returns the named device, or nil. The host may be nil.
func (h *Host) Device(name string) *Device {
	if h == nil {
		return nil
	}
	return lookup(h.Devices, name, deviceName)
}

// Connected reports whether a stream holds the host's lease.
func (h *Host) Connected() bool { return h.Connection != "" }

// Drained reports whether the host is away and in maintenance. It then degrades nothing, and is charged nothing.
func (h *Host) Drained() bool { return h.Maintenance && !h.Connected() }

// Current reports whether what is stored of the host is the result of its present policies and labels.
func (h *Host) Current() bool { return h.current }

// Behind reports whether the host, which may be nil, is not current and is being sent what it lacks.
func (h *Host) Behind() bool {
	if h == nil || h.Current() {
		return false
	}
	return h.Connected() && !h.unplaced && !h.Withheld()
}

// Stale reports whether what is stored of the device may no longer be so, although it has an agent.
func (h *Host) Stale(d *Device) bool {
	return d.Source.HasAgent() && (!h.Vouches() || h.Digest == nil)
}

// Live reports whether a connected agent has the device now.
func (h *Host) Live(d *Device) bool { return d.Source.HasAgent() && !d.Missing && h.Connected() }

// Desires reports whether the named policy selects one of the agent's devices.
func (h *Host) Desires(name string) bool {
	_, found := find(h.Desired, name, policyName)
	return found
}

// HasAgent reports whether an agent speaks for the host, connected or not.
func (h *Host) HasAgent() bool { return h.Connected() || h.hasAgentDevice }

// Has reports whether some QP of the host has this status.
func (h *Host) Has(status policy.Status) bool { return h.statuses&statusBit(status) != 0 }

func statusBit(status policy.Status) uint8 { return 1 << slices.Index(policy.QPStatuses, status) }
