package stream

import (
	"cmp"
	"slices"

	"qpacer/policy"
	"qpacer/rdma"
)

// QPTable is the QPs of one device, with like ones folded together. It is stored in this form, so its CBOR
// keys never change their meaning. A table that an agent makes leaves out what is in the device's Roster.
type QPTable struct {
	Groups []QPGroup            `cbor:"1,keyasint,omitempty"`
	Peers  map[uint32]rdma.Peer `cbor:"2,keyasint,omitempty"`
}

// QPGroup is QPs that differ only in their numbers and peers, and in what a Roster says of them.
type QPGroup struct {
	rdma.Class
	rdma.Owner
	State  rdma.QPState  `cbor:"6,keyasint,omitempty"`
	Shaper policy.Shaper `cbor:"7,keyasint"`
	// Others are the matching policies besides the shaper's.
	Others []policy.Standing `cbor:"8,keyasint,omitempty"`
	QPNs   QPNs              `cbor:"9,keyasint"`
	// Receivers is set where the QPs receive much more than they send, which no limit of theirs can slow.
	Receivers bool `cbor:"10,keyasint,omitempty"`
	// Reads says whether the QPs' own READs brought them data in the last interval. It is nil where the host
	// cannot tell. Rates alone do not tell two peers that read from two that write.
	Reads *bool `cbor:"20,keyasint,omitempty"`
	// Estimated is set where the QPs' rates come from packet counts.
	Estimated bool `cbor:"23,keyasint,omitempty"`
	// OwnerHangs is set where the agent's calls on these QPs do not return, and nothing else is wrong with the device.
	// All such QPs of a device are one process's.
	OwnerHangs bool `cbor:"45,keyasint,omitempty"`
}

// Standings yields how each matching policy fares on the group's QPs.
func (g *QPGroup) Standings(yield func(policy.Standing) bool) {
	if g.Shaper.Policy != "" && !yield(g.Shaper.Standing) {
		return
	}
	for _, other := range g.Others {
		if !yield(other) {
			return
		}
	}
}

// QPNs are QP numbers in ascending order, as pairs of a first number and a count. So {2, 3, 9, 1} is 2, 3, 4 and 9.
type QPNs []uint32

// Append adds a number above all others.
func (q QPNs) Append(qpn uint32) QPNs { return q.appendRun(qpn, 1) }

func (q QPNs) appendRun(first, count uint32) QPNs {
	if n := len(q); n > 0 && q[n-2]+q[n-1] == first {
		q[n-1] += count
		return q
	}
	return append(q, first, count)
}

// Len is how many numbers there are.
func (q QPNs) Len() (n int) {
	for i := 1; i < len(q); i += 2 {
		n += int(q[i])
	}
	return n
}

// All yields each number.
func (q QPNs) All(yield func(uint32) bool) {
	for i := 1; i < len(q); i += 2 {
		for offset := range q[i] {
			if !yield(q[i-1] + offset) {
				return
			}
		}
	}
}

// Part returns count numbers, after skipping the first skip.
func (q QPNs) Part(skip, count int) (part QPNs) {
	if skip == 0 && count >= q.Len() {
		return q
	}

	end := skip + count
	passed := 0 // how many numbers the earlier runs have
	for i := 1; i < len(q) && passed < end; i += 2 {
		length := int(q[i])
		from := max(0, skip-passed)
		to := min(length, end-passed)
		if from < to {
			part = append(part, q[i-1]+uint32(from), uint32(to-from))
		}
		passed += length
	}
	return part
}

// Run is consecutive QPs of one group.
type Run struct {
	First, Count uint32
	Group        *QPGroup
}

// Runs returns the QPs of the groups that keep accepts, in the order of their numbers.
func (t *QPTable) Runs(keep func(*QPGroup) bool) (runs []Run) {
	for i := range t.Groups {
		if group := &t.Groups[i]; keep(group) {
			for j := 1; j < len(group.QPNs); j += 2 {
				runs = append(runs, Run{group.QPNs[j-1], group.QPNs[j], group})
			}
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Compare(a.First, b.First) })
	return runs
}

// Find returns the group of a QP, or nil.
func (t *QPTable) Find(qpn uint32) *QPGroup {
	for i := range t.Groups {
		group := &t.Groups[i]
		for j := 1; j < len(group.QPNs); j += 2 {
			// For a number below the run, the difference wraps round and is large.
			if qpn-group.QPNs[j-1] < group.QPNs[j] {
				return group
			}
		}
	}
	return nil
}

// QP returns one of a group's QPs.
func (t *QPTable) QP(group *QPGroup, qpn uint32) rdma.QP {
	qp := rdma.QP{QPN: qpn, Class: group.Class, State: group.State, Owner: group.Owner}
	if peer, ok := t.Peers[qpn]; ok {
		qp.Peer = &peer
	}
	return qp
}
