package devicesim

import (
	"fmt"
	"math"
	"time"

	"qpacer/rdma"
)

// bucket is a shaper in the pacer that a process's QPs on one device spend from together.
type bucket struct {
	bucketKey
	// given counts the bucket's QPs by the order that each was given, and members counts them all.
	given   map[rdma.Sharing]int
	members int
	// rateKbps and depth are the lowest of those in given. depth is in bytes.
	rateKbps uint32
	depth    float64

	// demands are the QPs that were sending when the paces were last set, and spending is their bytes a second.
	demands  []demand
	spending float64
	// tokens is the bytes saved up, and waited is how long work has waited for the bucket. Both are as of since.
	// 0 <= tokens <= depth.
	since  time.Duration
	tokens float64
	waited time.Duration
}

// bucketKey names a bucket on its device. Each process numbers its own shapers.
type bucketKey struct{ pid, shaper uint32 }

// Share puts a QP that is under the pacer into one of its process's buckets, or with the zero Sharing takes it out.
// It fails with rdma.ENOENT unless that QP is there.
func (d *Device) Share(qpn uint32, birth uint64, sharing rdma.Sharing) error {
	return d.change(qpn, func(s *segment, q *qp) error {
		if q.born() != birth || !q.Pacer {
			return rdma.ENOENT
		}

		current := q.ensurePacer().sharing
		if sharing.Shaper != current.Shaper {
			q.leaveBucket(s.now)
		}
		if sharing.Shaper != 0 {
			q.enterBucket(s.now, sharing)
		}
		s.changed()
		return nil
	})
}

// bucket is nil unless the QP spends from one.
func (q *qp) bucket() *bucket {
	if q.pacer == nil {
		return nil
	}
	return q.pacer.bucket
}

// enterBucket puts the QP into the bucket that an order names. If it is there already, its order is replaced.
func (q *qp) enterBucket(now time.Duration, sharing rdma.Sharing) {
	b := q.bucket()
	if b == nil {
		b = q.device.bucketOf(bucketKey{q.PID, sharing.Shaper}, now)
		b.members++
		q.pacer.bucket = b
		q.pace = 0 // until the paces are next set, when it gets its part
	} else {
		b.forget(q.pacer.sharing)
	}
	q.pacer.sharing = sharing
	b.given[sharing]++
	b.resize(now)
}

// bucketOf makes the bucket if it is new.
func (d *Device) bucketOf(key bucketKey, now time.Duration) *bucket {
	if d.buckets == nil {
		d.buckets = map[bucketKey]*bucket{}
	}
	if d.buckets[key] == nil {
		d.buckets[key] = &bucket{bucketKey: key, given: map[rdma.Sharing]int{}, since: now}
	}
	return d.buckets[key]
}

// leaveBucket takes the QP out of its bucket, if it has one. A bucket ends with its last member.
func (q *qp) leaveBucket(now time.Duration) {
	b := q.bucket()
	if b == nil {
		return
	}
	b.forget(q.pacer.sharing)
	b.members--
	q.pacer.bucket = nil
	q.pacer.sharing = rdma.Sharing{}
	if b.members == 0 {
		delete(q.device.buckets, b.bucketKey)
	} else {
		b.resize(now)
	}
}

// forget takes one QP's order out of given.
func (b *bucket) forget(sharing rdma.Sharing) {
	b.given[sharing]--
	if b.given[sharing] == 0 {
		delete(b.given, sharing)
	}
}

// resize sets the rate and the depth from the QPs' orders. A lower rate holds at once, but QPs speed up only when
// the paces are next set.
func (b *bucket) resize(now time.Duration) {
	b.advance(now)
	before := b.rateKbps
	b.rateKbps = math.MaxUint32
	b.depth = math.MaxUint32
	for sharing := range b.given {
		b.rateKbps = min(b.rateKbps, sharing.RateKbps)
		b.depth = min(b.depth, float64(sharing.DepthBytes))
	}
	b.tokens = min(b.tokens, b.depth)

	if b.rateKbps >= before || b.spending <= b.rate() {
		return
	}
	for _, c := range b.demands {
		if c.qp.bucket() == b {
			c.qp.advance(now)
			c.qp.pace *= b.rate() / b.spending
		}
	}
	b.spending = b.rate()
}

// rate is in bytes a second.
func (b *bucket) rate() float64 { return float64(b.rateKbps) * bytesPerKbit }

// advance brings tokens and waited up to now.
func (b *bucket) advance(now time.Duration) {
	elapsed := now - b.since
	b.since = now
	b.tokens = max(0, min(b.depth, b.tokens+(b.rate()-b.spending)*elapsed.Seconds()))

	// QPs that spend exactly the rate are being held back, so their work waits. The margin is for steps rounded to nanoseconds.
	spendsTheRate := math.Abs(b.spending-b.rate()) <= b.rate()/1000
	if b.spending > 0 && spendsTheRate {
		b.waited += elapsed
	}
}

// fit slows the QPs of an empty bucket, so that each gets an equal share of its rate or all that it asks.
// The real pacer's round robin by bytes has the same result.
func (b *bucket) fit() {
	if b.tokens >= 1 {
		return
	}
	level := fairLevel(b.demands, b.rate())
	for _, c := range b.demands {
		if c.rate > level {
			c.qp.pace *= level / c.rate
		}
	}
}

// fitBuckets slows the device's QPs to what their buckets allow. Their own limits have been applied already.
func (d *Device) fitBuckets(now time.Duration) {
	if len(d.buckets) == 0 {
		return
	}
	for _, b := range d.buckets {
		b.advance(now)
		b.demands = b.demands[:0]
	}
	if d.leaking {
		return
	}
	for _, q := range d.qps.all {
		if b := q.bucket(); b != nil && q.pace > 0 {
			b.demands = append(b.demands, demand{q, q.pace * q.traffic.pacerBytes()})
		}
	}
	for _, b := range d.buckets {
		b.fit()
	}
}

// updateSpending records what each bucket spends at the final paces. It returns how long it is until the first runs empty.
func (d *Device) updateSpending() time.Duration {
	soonest := never
	for _, b := range d.buckets {
		b.spending = 0
		for _, c := range b.demands {
			b.spending += c.qp.pace * c.qp.traffic.pacerBytes()
		}
		excess := b.spending - b.rate()
		if b.tokens >= 1 && excess > 0 {
			soonest = min(soonest, timeToSpend(b.tokens, excess))
		}
	}
	return soonest
}

// waited is how long any work has waited for the QP's bucket.
func (q *qp) waited(now time.Duration) time.Duration {
	b := q.bucket()
	if b == nil {
		return 0
	}
	b.advance(now)
	return b.waited
}

// id is unique in the fleet.
func (b *bucket) id(d *Device) string { return fmt.Sprintf("%s/%d/%d", d, b.pid, b.shaper) }
