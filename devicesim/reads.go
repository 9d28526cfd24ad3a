package devicesim

import (
	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// pacedReads is the READ data of a QP that is under the pacer, or whose peer is. The pacer counts that data as
// sent by the reader, but a device counts it as sent by the responder. So it may be in the tx of both QPs, or of neither.
type pacedReads struct {
	// fetched is what this QP read. It is in its tx, although it came in.
	fetched hw.Count
	// unseen is what the peer read from this QP, and this QP's tx lacks.
	unseen hw.Count
	// readers is what the peer read from this QP, and the peer's tx has.
	readers hw.Count
}

// pacedReads returns the QP's counts, which it makes at the first call.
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
		q.addTx(bytes)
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
		q.addTx(bytes)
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
	out := max(all-reads.fetched, 0)
	usage := max(all-reads.readers, 0)
	return &rdma.ReadBytes{Out: out.Whole(), Usage: usage.Whole()}
}
