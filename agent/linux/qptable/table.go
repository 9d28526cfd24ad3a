package qptable

import (
	"fmt"
	"hash/fnv"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

// Table holds one device's QPs, the processes that own them, and their handles.
type Table struct {
	now time.Time
	// boot and deviceIndex go into each birth, so that no QP is taken for one from before a reboot or a reload of the driver.
	boot        string
	deviceIndex uint32

	qps       map[uint32]*QP
	processes map[ProcessID]*Process
	// searchedAt is when all processes were last searched for the holders of orphans.
	searchedAt time.Time

	// last is the last listing that has ended, without its readings.
	last Listing
	// newest is the highest-numbered of the QPs that were discovered last, at newestAt.
	newest   kernel.QP
	newestAt time.Time
	// unreported is set from when a change is found until Report returns it.
	unreported bool

	traffic traffic
}

// New returns an empty table for the device that has this netlink index during this boot.
func New(boot string, deviceIndex uint32) *Table {
	return &Table{
		boot:        boot,
		deviceIndex: deviceIndex,
		qps:         map[uint32]*QP{},
		processes:   map[ProcessID]*Process{},
		traffic:     traffic{countedTypes: map[rdma.QPType]bool{}},
	}
}

// SetTime says when the events that follow take place.
func (t *Table) SetTime(now time.Time) { t.now = now }

func (t *Table) since(earlier time.Time) time.Duration { return t.now.Sub(earlier) }

// QP is what is known of one QP, from its first listing to its last.
type QP struct {
	core.Key

	// listed is what the last listing showed.
	listed kernel.QP
	// unanswered is set while the driver fails the QP's query.
	unanswered bool
	// recordedAt is no later than the reading in listed, and foundAt is when RecordFound last took one in.
	// By these times, a listing and a lookup that overlap do not undo each other's news.
	recordedAt, foundAt time.Time
	meter               packetMeter

	// process holds the QP's file. It is nil for the kernel's own QPs, and where no holder is known.
	process *Process
	// binding is nil while the QP's handle is not known.
	binding *Binding
	// unmatchedAt is when the handle last could not be found. It is zero unless the QP is reported as Unmatched.
	unmatchedAt time.Time
	// triedAt is when a matching for any of the process's QPs last left this one without a handle.
	triedAt time.Time

	// wanted is the limit that was last asked for, and held is the limit that was set. They differ only for
	// look-alikes. Either is nil if there is none, or if it is not known.
	wanted, held *rdma.Limit
	// announcedKbps is the rate that the QP showed when the core was last answered core.ErrNewReadBack.
	announcedKbps uint32
	// unrepaired is set while a repair cannot give the QP its limit.
	unrepaired bool
}

func (q *QP) isKernels() bool { return q.listed.IsKernels() }

// has reports whether a QP is still in the table. A reference outlives its QP.
func (t *Table) has(q *QP) bool { return t.qps[q.QPN] == q }

// byKey returns nil if the QP has gone.
func (t *Table) byKey(key core.Key) *QP {
	q := t.qps[key.QPN]
	if q == nil || q.Birth != key.Birth {
		return nil
	}
	return q
}

// SameQP reports whether two readings of a QP number are of one QP on one connection.
func SameQP(a, b kernel.QP) bool { return a.Type == b.Type && a.PD == b.PD && a.Peer == b.Peer }

// birth hashes all that SameQP compares, so an agent that restarts comes to the same value. The kernel keeps nothing
// more. A QP that is replaced by an identical one shows in the read-back, or has its limit set again at the next interval.
func (t *Table) birth(listed kernel.QP) uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, t.boot, t.deviceIndex, listed.Type, listed.PD, listed.Peer)
	return hash.Sum64()
}

// BirthWith returns the birth that a QP will have once it is connected to a peer, or 0 if the QP is not known.
func (t *Table) BirthWith(qpn, peer uint32) uint64 {
	q := t.qps[qpn]
	if q == nil {
		return 0
	}
	connected := q.listed
	connected.Peer = peer
	return t.birth(connected)
}
