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
	// given counts its QPs by what each was told. It has the lowest rate and the lowest depth of those.
	given    map[rdma.Sharing]int
	members  int
	rateKbps uint32
	depth    float64

	// claims are the QPs that were sending at the last sharing, and spending is their bytes a second.
	claims   []claim
	spending float64
	// tokens and waited are as of since. 0 <= tokens <= depth.
	since  time.Duration
	tokens float64
	waited time.Duration
}

type bucketKey struct{ pid, shaper uint32 }

// Share puts a QP that is under the pacer into one of its process's buckets, or with the zero Sharing takes it out.
// It fails with rdma.ENOENT unless that QP is there.
func (d *Device) Share(qpn uint32, birth uint64, sharing rdma.Sharing) error {
	return d.change(qpn, func(s *segment, q *qp) error {
		if q.born() != birth || !q.Pacer {
			return rdma.ENOENT
		}
		if sharing.Shaper != q.paced().sharing.Shaper {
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

// enterBucket also serves a QP that is in that bucket already.
func (q *qp) enterBucket(now time.Duration, sharing rdma.Sharing) {
	b := q.bucket()
	if b == nil {
		b = q.device.bucketOf(bucketKey{q.PID, sharing.Shaper}, now)
		b.members++
		q.pacer.bucket = b
		q.pace = 0 // until the next sharing gives it its part
	} else {
		b.forget(q.pacer.sharing)
	}
	q.pacer.sharing = sharing
	b.given[sharing]++
	b.resize(now)
}

func (d *Device) bucketOf(key bucketKey, now time.Duration) *bucket {
	if d.buckets == nil {
		d.buckets = map[bucketKey]*bucket{}
	}
	if d.buckets[key] == nil {
		d.buckets[key] = &bucket{bucketKey: key, given: map[rdma.Sharing]int{}, since: now}
	}
	return d.buckets[key]
}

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

func (b *bucket) forget(sharing rdma.Sharing) {
	b.given[sharing]--
	if b.given[sharing] == 0 {
		delete(b.given, sharing)
	}
}

// resize takes up what the QPs were given. A lower rate holds at once, and speeding up waits for the next sharing.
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
	for _, c := range b.claims {
		if c.qp.bucket() == b {
			c.qp.advance(now)
			c.qp.pace *= b.rate() / b.spending
		}
	}
	b.spending = b.rate()
}

// rate is in bytes a second.
func (b *bucket) rate() float64 { return float64(b.rateKbps) * bytesPerKbit }

func (b *bucket) advance(now time.Duration) {
	elapsed := now - b.since
	b.since = now
	b.tokens = max(0, min(b.depth, b.tokens+(b.rate()-b.spending)*elapsed.Seconds()))
	// QPs spend just the rate only when they have more to send. The margin is for steps rounded to nanoseconds.
	if b.spending > 0 && math.Abs(b.spending-b.rate()) <= b.rate()/1000 {
		b.waited += elapsed
	}
}

// fit slows the QPs of an empty bucket, so that each gets an equal share of its rate or all that it asks.
// That is what serving them in turn by bytes comes to.
func (b *bucket) fit() {
	if b.tokens >= 1 {
		return
	}
	level := fairLevel(b.claims, b.rate())
	for _, c := range b.claims {
		if c.rate > level {
			c.qp.pace *= level / c.rate
		}
	}
}

// fitBuckets follows each QP's own limits in a sharing, and comes before the links.
func (d *Device) fitBuckets(now time.Duration) {
	if len(d.buckets) == 0 {
		return
	}
	for _, b := range d.buckets {
		b.advance(now)
		b.claims = b.claims[:0]
	}
	if d.leaking {
		return
	}
	for _, q := range d.qps.all {
		if b := q.bucket(); b != nil && q.pace > 0 {
			b.claims = append(b.claims, claim{q, q.pace * q.traffic.pacerBytes()})
		}
	}
	for _, b := range d.buckets {
		b.fit()
	}
}

// chargeBuckets ends a sharing. It returns how long it is until the first bucket runs empty.
func (d *Device) chargeBuckets() time.Duration {
	soonest := never
	for _, b := range d.buckets {
		b.spending = 0
		for _, c := range b.claims {
			b.spending += c.qp.pace * c.qp.traffic.pacerBytes()
		}
		if excess := b.spending - b.rate(); b.tokens >= 1 && excess > 0 {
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
