package core

import (
	"time"

	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// readMeter follows a QP whose counts have rdma.ReadBytes. Few have, so a device keeps these apart from its QPs.
type readMeter struct {
	// began are the counts at the start of the present report interval.
	began rdma.ReadBytes
	// excess is by how much its limit had counted more than its usage, when it was last entered in the totals.
	excess int64
}

// limitedBytes is the count that the QP's limit goes by. A device's shaper sees only what leaves by the link.
func (q *qp) limitedBytes(count *rdma.QPBytes) uint64 {
	if count.Read != nil && q.traits().Mechanism == policy.Hardware {
		return count.Read.Out
	}
	return count.Tx
}

// readMeter returns nil for a QP whose counts have no rdma.ReadBytes.
func (s *sampler) readMeter(q *qp, count *rdma.QPBytes) *readMeter {
	if count.Read == nil {
		return nil
	}
	meter := s.readMeters[q]
	if meter != nil {
		return meter
	}
	// Until now its counts have all been the same, unless they were an earlier agent's.
	meter = &readMeter{began: rdma.ReadBytes{Out: q.meter.tx, Usage: q.meter.tx}}
	if q.tally.flags&begun != 0 && !q.flow.has(metered) {
		meter.excess = int64(q.limitedBytes(count) - count.Read.Usage)
	}
	if s.readMeters == nil {
		s.readMeters = map[*qp]*readMeter{}
	}
	s.readMeters[q] = meter
	return meter
}

// takeExcess returns by how much the QP's limit has counted more than its usage since the last call. It may be negative.
func (s *sampler) takeExcess(q *qp, count *rdma.QPBytes) int64 {
	meter := s.readMeter(q, count)
	if meter == nil {
		return 0
	}
	before := meter.excess
	meter.excess = int64(q.limitedBytes(count) - count.Read.Usage)
	return meter.excess - before
}

// endReadInterval ends a report interval for a QP. It returns false if the QP has no such rates.
func (s *sampler) endReadInterval(q *qp, count *rdma.QPBytes, elapsed time.Duration) (stream.ReadRates, bool) {
	meter := s.readMeter(q, count)
	if meter == nil {
		return stream.ReadRates{}, false
	}
	began := meter.began
	now := *count.Read
	meter.began = now
	// Out is a difference of two counts that are not read at one instant, so it may seem to fall a little.
	return stream.ReadRates{
		Out:   kbps(now.Out-min(began.Out, now.Out), elapsed),
		Usage: kbps(now.Usage-min(began.Usage, now.Usage), elapsed),
	}, true
}
