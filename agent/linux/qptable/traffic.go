package qptable

import (
	"time"

	"qpacer/agent/core"
	"qpacer/rdma"
)

const (
	// freshListing is how long after its end a listing serves for byte counts. It serves for usableListing where
	// another is not allowed yet.
	freshListing  = 50 * time.Millisecond
	usableListing = 10 * freshListing
	// countingPause is how long to wait, for each QP, between two listings that are only for byte counts.
	// Budgets ask five times a second, and each QP costs a firmware command.
	countingPause = 10 * time.Millisecond
)

// traffic is the device's part in counting its QPs' packets and bytes.
type traffic struct {
	// countedTypes has the QP types whose sequence numbers have been seen to move. Not every driver's do.
	countedTypes map[rdma.QPType]bool
	sizer        sizer
	surge        surge
	// listedAt is when PlanBytes last asked for a listing.
	listedAt time.Time
	// ended has the QPs that have gone since TakeEnded was last called.
	ended []core.Ended
	// packetsOfEnded is the packets, in both directions, of QPs that have gone before TakePackets took them.
	packetsOfEnded float64
}

func (t *traffic) recordEnd(q *QP) {
	t.packetsOfEnded += q.meter.untaken.Tx + q.meter.untaken.Rx
	if t.countedTypes[q.listed.Type] {
		t.ended = append(t.ended, core.Ended{Key: q.Key, Tx: uint64(q.meter.bytes.Tx), Estimated: true})
	}
}

// CountPackets takes in the sequence numbers of a reading, and nothing else of it.
func (t *Table) CountPackets(q *QP, sample Sample) {
	moved := q.meter.read(sample.Reading, sample.At)
	if moved {
		t.traffic.countedTypes[q.listed.Type] = true
	}
}

// HasConnectedQP reports whether any QP could be passing traffic, apart from the management QPs that every port has.
func (t *Table) HasConnectedQP() bool {
	for _, q := range t.qps {
		isManagement := q.listed.Type == "GSI" || q.listed.Type == "SMI"
		if receiving(q.listed.State) && !isManagement {
			return true
		}
	}
	return false
}

// SizingNeeds says what the caller must read for SizePackets.
type SizingNeeds int

// Each of these includes those before it.
const (
	NeedsNothing SizingNeeds = iota // the device is idle, and SizePackets is not to be called
	NeedsMTU
	NeedsPortBytes
)

// PlanSizing begins to turn the packets that have been counted into bytes.
func (t *Table) PlanSizing() SizingNeeds {
	packets := t.unsizedPackets()
	switch {
	case packets == Duplex{} && !t.HasConnectedQP():
		t.traffic.sizer = sizer{}
		return NeedsNothing
	case t.traffic.sizer.needsPorts(packets, t.now):
		return NeedsPortBytes
	}
	return NeedsMTU
}

// SizePackets turns the counted packets into bytes. portBytes is nil unless PlanSizing asked for them.
func (t *Table) SizePackets(mtu int, portBytes *Duplex) {
	sizer := &t.traffic.sizer
	if portBytes == nil {
		portBytes = &sizer.portBytes
	}
	size := sizer.size(t.unsizedPackets(), *portBytes, mtu, t.now)
	for _, q := range t.qps {
		q.meter.addBytes(size)
	}
}

func (t *Table) unsizedPackets() (packets Duplex) {
	for _, q := range t.qps {
		packets = packets.plus(q.meter.unsized)
	}
	return packets
}

// Freshness says whether the last listing serves for byte counts.
type Freshness int

// The answers of PlanBytes.
const (
	Usable    Freshness = iota
	ListFirst           // the caller is to make a new listing
	TooOld              // and it is too soon for a new listing, so there are no counts this time
)

// PlanBytes decides whether a request for byte counts is worth a listing.
func (t *Table) PlanBytes() Freshness {
	age := t.since(t.last.ended)
	pause := countingPause * time.Duration(len(t.qps))
	switch {
	case age >= freshListing && t.since(t.traffic.listedAt) >= pause:
		t.traffic.listedAt = t.now
		return ListFirst
	case age >= usableListing:
		return TooOld
	}
	return Usable
}

// Bytes appends estimates of what the QPs have sent and received since they were first seen. It leaves out the types of
// QP for which an idle one cannot be told from a driver that does not count.
func (t *Table) Bytes(into []rdma.QPBytes) []rdma.QPBytes {
	for _, q := range t.qps {
		if t.traffic.countedTypes[q.listed.Type] {
			bytes := q.meter.bytes
			into = append(into, rdma.QPBytes{QPN: q.QPN, Birth: q.Birth, Tx: uint64(bytes.Tx), Rx: uint64(bytes.Rx), Estimated: true})
		}
	}
	return into
}

// SentPackets returns how many packets a QP had sent at its last reading, since it was first seen.
func (t *Table) SentPackets(key core.Key) (sent uint64, known bool) {
	q := t.byKey(key)
	if q == nil {
		return 0, false
	}
	return q.meter.sent, true
}

// TakeEnded returns the estimates of the QPs that have gone since the last call, as of their last listing.
func (t *Table) TakeEnded() []core.Ended {
	ended := t.traffic.ended
	t.traffic.ended = nil
	return ended
}

// TakePackets returns the QPs' part of the evidence: the packets that they have passed since the last call.
func (t *Table) TakePackets() *core.Evidence {
	evidence := &core.Evidence{QPs: map[core.Key]core.Packets{}, EndedPackets: uint64(t.traffic.packetsOfEnded)}
	t.traffic.packetsOfEnded = 0
	for _, q := range t.qps {
		packets := q.meter.untaken
		if packets != (Duplex{}) {
			evidence.QPs[q.Key] = core.Packets{Sent: uint64(packets.Tx), Received: uint64(packets.Rx)}
			q.meter.untaken = Duplex{}
		}
	}
	return evidence
}
