package devicesim

import (
	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// pacedReads is the READ data of a QP that is under the pacer, or whose peer is. The pacer charges that data to
// the reader, and a device to the responder, so a QP's tx may have it although the peer's has too, or lack it.
type pacedReads struct {
	// fetched came in, and is in tx.
	fetched hw.Count
	// unseen went out, and is not in tx.
	unseen hw.Count
	// readers went out, and is in the reader's tx.
	readers hw.Count
}

func (q *qp) pacedReads() *pacedReads {
	d := q.device
	if d.reads == nil {
		d.reads = map[*qp]*pacedReads{}
	}
	if d.reads[q] == nil {
		d.reads[q] = &pacedReads{}
	}
	return d.reads[q]
}

// fetch counts the data that the QP's own READs bring it.
func (q *qp) fetch(bytes float64) {
	q.rx += hw.Count(bytes)
	if bytes > 0 && q.inSoftware() {
		q.sent(bytes)
		q.pacedReads().fetched += hw.Count(bytes)
	}
}

// serve counts the data that the QP's peer reads from it.
func (q *qp) serve(bytes float64) {
	if bytes == 0 {
		return
	}
	if q.inSoftware() {
		q.pacedReads().unseen += hw.Count(bytes)
	} else {
		q.sent(bytes)
	}
	if q.peer.inSoftware() {
		q.pacedReads().readers += hw.Count(bytes)
	}
}

// readBytes is nil for a QP that has had no such READs.
func (q *qp) readBytes() *rdma.ReadBytes {
	reads := q.device.reads[q]
	if reads == nil {
		return nil
	}
	all := q.tx + reads.unseen
	return &rdma.ReadBytes{Out: max(all-reads.fetched, 0).Whole(), Usage: max(all-reads.readers, 0).Whole()}
}
