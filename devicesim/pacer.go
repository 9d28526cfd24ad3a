package devicesim

import (
	"math"
	"slices"

	"qpacer/rdma"
)

// paced is what the pacer in a QP's process has been told of that QP.
type paced struct {
	// own is the QP's own limit, where the device cannot hold one.
	own rdma.Limit
	// sharing is the order that put the QP into bucket. Both are zero while it is in none.
	sharing rdma.Sharing
	bucket  *bucket
}

// ensurePacer returns q.pacer, which it makes at the first call.
func (q *qp) ensurePacer() *paced {
	if q.pacer == nil {
		q.pacer = &paced{}
	}
	return q.pacer
}

// inSoftware reports whether the QP's application runs under the pacer, on a device that cannot pace the QP itself.
func (q *qp) inSoftware() bool {
	if !q.Pacer {
		return false
	}
	pacing := q.device.info.Capabilities.RateLimit
	return pacing == nil || !slices.Contains(pacing.QPTypes, q.Type)
}

// heldTo is the QP's own limit, in the hardware or the pacer, at its bucket's rate if that is lower.
func (q *qp) heldTo() rdma.Limit {
	if q.pacer == nil {
		return q.Shaper
	}
	limit := q.Shaper
	if q.inSoftware() {
		limit = q.pacer.own
	}
	b := q.bucket()
	if b == nil {
		return limit
	}
	if limit.RateKbps == 0 || b.rateKbps < limit.RateKbps {
		limit.RateKbps = b.rateKbps
	}
	return limit
}

// pacerBytes is what the pacer charges for a message. It charges a READ's data to the reader.
func (p *pattern) pacerBytes() float64 { return p.request.bytes + p.responseBytes }

// pacerPace is the most messages a second that the QP's own limit in the pacer lets through.
func (q *qp) pacerPace() float64 {
	if q.pacer == nil || q.pacer.own.RateKbps == 0 || q.device.leaking {
		return math.Inf(1)
	}
	return float64(q.pacer.own.RateKbps) * bytesPerKbit / q.traffic.pacerBytes()
}

// SetPacerLimit gives a limit to the pacer in a QP's process. The device plays no part, so none of its faults
// stands in the way. It fails with rdma.ENOENT unless that QP is there, and is the pacer's to limit.
func (d *Device) SetPacerLimit(qpn uint32, birth uint64, limit rdma.Limit) error {
	return d.change(qpn, func(s *segment, q *qp) error {
		if q.born() != birth || !q.inSoftware() {
			return rdma.ENOENT
		}
		q.ensurePacer().own = limit
		if q.traffic != nil {
			q.pace = min(q.pace, q.pacerPace())
		}
		s.changed()
		return nil
	})
}
