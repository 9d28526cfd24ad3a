package core

import (
	"cmp"
	"slices"

	"qpacer/rdma"
)

// qpList is a device's QPs, in the order of their numbers.
type qpList []*qp

func (l qpList) sort() {
	slices.SortFunc(l, func(a, b *qp) int { return cmp.Compare(a.qpn, b.qpn) })
}

// index returns where a number is in the list, or would be.
func (l qpList) index(qpn uint32) (at int, found bool) {
	return slices.BinarySearchFunc(l, qpn, func(q *qp, qpn uint32) int { return cmp.Compare(q.qpn, qpn) })
}

// find returns nil if no QP has the key.
func (l qpList) find(key Key) *qp {
	at, found := l.index(key.QPN)
	if found && l[at].birth == key.Birth {
		return l[at]
	}
	return nil
}

// each visits each QP that has a count in a reading. It sorts the counts.
func (l qpList) each(read Reading, visit func(*qp, *rdma.QPBytes)) {
	for i := 1; i < len(read.Counts); i++ {
		if read.Counts[i].QPN < read.Counts[i-1].QPN {
			slices.SortFunc(read.Counts, func(a, b rdma.QPBytes) int { return cmp.Compare(a.QPN, b.QPN) })
			break
		}
	}
	qps := l
	for i := range read.Counts {
		count := &read.Counts[i]
		for len(qps) > 0 && qps[0].qpn < count.QPN {
			qps = qps[1:]
		}
		if len(qps) > 0 && qps[0].qpn == count.QPN {
			visit(qps[0], count)
			qps = qps[1:]
		}
	}
}

// oneOwnerHangs reports whether the QPs' only trouble is that the calls for one process do not return. A device that has
// hung does that to every process, and in the end times a call out.
func (l qpList) oneOwnerHangs() bool {
	var hung *qp
	for _, q := range l {
		switch {
		case q.failed:
			return false
		case q.hung && hung != nil && q.pid != hung.pid:
			return false
		case q.hung:
			hung = q
		}
	}
	return hung != nil
}
