package pacer

import (
	"hash/fnv"
	"math"
	"time"

	"qpacer/agent"
	"qpacer/agent/core"
	"qpacer/rdma"
)

var _ agent.Sharer = (*device)(nil)

// bucket is a shaper that some of one process's QPs on one device spend from. Server.mu guards it.
type bucket struct {
	name bucketName
	// given counts the bucket's QPs by the rate and depth that each was last given. The bucket has the least of those.
	given map[rdma.Sharing]int
	// place is the bucket's index in the process's shares, and written is what the agent last wrote there.
	place   int
	written struct{ limit, expiry, edition uint64 }
	// bytes is what its QPs have sent from it, as of their last readings.
	bytes uint64
	audit audit
	// waited and bypassed are as of the last reading.
	waited   time.Duration
	bypassed bool
}

// bucketName is a process, and the core's number for one of its shapers.
type bucketName struct{ pid, number uint32 }

// Share puts a QP into a bucket of its process, or takes it out. The library reads that before its next post.
func (d *device) Share(qp core.Key, sharing rdma.Sharing, life time.Duration) error {
	d.server.mu.Lock()
	defer d.server.mu.Unlock()
	c := d.claims[qp.QPN]
	if c == nil || c.key != qp || c.slot() == nil {
		return core.ErrGone
	}
	return c.share(sharing, life)
}

// share is Share, with Server.mu held.
func (c *claim) share(sharing rdma.Sharing, life time.Duration) error {
	s := c.slot()
	if sharing.Shaper == 0 {
		c.leaveBucket()
		c.write(s)
		return nil
	}

	name := bucketName{c.client.pid, sharing.Shaper}
	b := c.device.buckets[name]
	if b == nil {
		place, found := c.client.memory.placeFor(c.device.name, sharing.Shaper)
		if !found {
			return core.Unreachable("its process has overwritten the memory that it shares with the agent")
		}
		b = &bucket{name: name, given: map[rdma.Sharing]int{}, place: place}
		c.device.buckets[name] = b
	}
	b.written.expiry = c.client.expiryAfter(life)
	c.enterBucket(b, sharing, s.bytes.Load())
	c.write(s)
	return nil
}

// enterBucket moves a QP into a bucket. What the QP sends beyond the count of bytes is added to the bucket's count.
func (c *claim) enterBucket(b *bucket, sharing rdma.Sharing, bytes uint64) {
	if c.bucket == b {
		bytes = c.bucketBytes
	}
	b.given[sharing]++ // first, so that a bucket in which the QP stays is never empty
	c.leaveBucket()
	c.bucket = b
	c.sharing = sharing
	c.bucketBytes = bytes
	b.write(c.client)
}

// leaveBucket takes a QP out of its bucket, if it has one. A bucket ends with its last QP.
func (c *claim) leaveBucket() {
	b := c.bucket
	if b == nil {
		return
	}
	c.bucket = nil
	b.given[c.sharing]--
	if b.given[c.sharing] > 0 {
		return
	}
	delete(b.given, c.sharing)
	if len(b.given) == 0 {
		delete(c.device.buckets, b.name)
	} else {
		b.write(c.client)
	}
}

// placeFor finds a bucket's share, which it marks so that the next agent finds the same one.
func (m *memory) placeFor(device string, number uint32) (place int, found bool) {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(device)) // a hash takes everything
	mark := uint64(hash.Sum32())<<32 | uint64(number)
	for i := range m.shares {
		had := m.shares[i].mark.Load()
		if had == mark || had == 0 {
			m.shares[i].mark.Store(mark)
			return i, true
		}
	}
	return 0, false
}

// write gives the library the bucket's limit, unless it has that already.
func (b *bucket) write(p *client) {
	least := rdma.Limit{RateKbps: math.MaxUint32, MaxBurstBytes: math.MaxUint32}
	for sharing := range b.given {
		least.RateKbps = min(least.RateKbps, sharing.RateKbps)
		least.MaxBurstBytes = min(least.MaxBurstBytes, sharing.DepthBytes)
	}
	b.written.limit = packLimit(least)
	s := &p.memory.shares[b.place]
	if b.isIntact(s) {
		return
	}
	b.written.edition = s.edition.Load() + 1
	s.limit.Store(b.written.limit)
	s.expiry.Store(b.written.expiry)
	s.changedAt.Store(uint64(p.now()))
	s.edition.Store(b.written.edition)
	b.audit.setLimit(least)
}

// isIntact reports whether a share still has what the agent last wrote to it.
func (b *bucket) isIntact(s *share) bool {
	w := b.written
	return w.edition != 0 && s.limit.Load() == w.limit && s.expiry.Load() == w.expiry && s.edition.Load() == w.edition
}

// readBuckets takes a reading of each of the device's buckets, which its QPs' counts then report.
func (d *device) readBuckets() {
	if len(d.buckets) == 0 {
		return
	}
	owners := make(map[*bucket]*client, len(d.buckets))
	for _, c := range d.claims {
		s := c.slot()
		if c.bucket == nil || s == nil {
			continue
		}
		bytes := max(s.bytes.Load(), c.bucketBytes)
		c.bucket.bytes += bytes - c.bucketBytes
		c.bucketBytes = bytes
		owners[c.bucket] = c.client
	}
	for b, p := range owners {
		b.read(p)
	}
}

// read restores a share that its process has overwritten, and audits the bucket.
func (b *bucket) read(p *client) {
	s := &p.memory.shares[b.place]
	now := monotonic()
	if !b.isIntact(s) {
		b.write(p)
		b.audit.suspectUntil = now + suspicion
	}
	b.bypassed = b.audit.read(counts{at: now, bytes: b.bytes})

	b.waited = max(b.waited, s.timeWaited(p.now()))
}

// timeWaited returns how long work has waited for the share. now is by the library's clock.
func (s *share) timeWaited(now time.Duration) time.Duration {
	word := s.waited.Load()
	value := time.Duration(word >> 1)
	isWaiting := word&1 != 0
	if isWaiting {
		// During a wait the value is the clock minus the time waited, so the library need not keep it up to date.
		return now - value
	}
	return value
}
