package pacer

import (
	"time"

	"qpacer/agent/core"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// unseen is why the pacer cannot limit a QP that it knows of.
const unseen = "its application can write to the send queue without the pacer, by the vendor's direct verbs or with the provider's locks turned off"

// expiryGrace has a library end a limit a little after its policy does. An agent that is there acts first, so a QP
// that another policy then limits is never without a limit.
const expiryGrace = 500 * time.Millisecond

// claim is a QP that a library has reported. The kernel has confirmed it to be its process's, unless it is unconfirmed.
// Server.mu guards it, and its methods need that lock unless they say otherwise.
type claim struct {
	client *client
	device *device
	// key is what the agent knows the QP by. confirmedAt is when the key was last set from a report.
	key         core.Key
	confirmedAt time.Time
	// unconfirmed is set while the kernel cannot confirm the QP. The key may have a spare number then.
	unconfirmed bool
	// remote is the QP that its library last said it would connect to, or 0.
	remote uint32
	// last is the library's latest report of the QP.
	last report
	// asked is set from a question until the next report, which says what came of the verb.
	asked *askedVerb
	// written is what the slot was last given.
	written struct{ limit, expiry, edition uint64 }
	audit   audit
	// bucket is what the QP spends from, or nil, and sharing is the order that put the QP there. bucketBytes is the
	// QP's count as of when it was last added to the bucket's.
	bucket      *bucket
	sharing     rdma.Sharing
	bucketBytes uint64
	// received is the last estimate of what the QP has received.
	received uint64
}

// newClaim makes the claim to a QP number. An earlier claim to that number is dropped, or is moved to a spare number.
func newClaim(p *client, d *device, r *report, number uint32) *claim {
	c := &claim{client: p, device: d, key: core.Key{QPN: number}, remote: r.Next.Peer, last: *r}
	earlier := d.claims[number]
	switch {
	case earlier == nil:
	case earlier.isAgain(p, r): // the agent counts on the limit that it had
		c.written = earlier.written
		c.audit = earlier.audit
		if earlier.bucket != nil {
			c.enterBucket(earlier.bucket, earlier.sharing, earlier.bucketBytes)
		}
		earlier.drop()
	case earlier.unconfirmed && earlier.lives():
		earlier.moveAside()
	default:
		earlier.drop()
	}
	p.claims[r.Slot] = c
	d.claims[number] = c
	return c
}

// isAgain reports whether a report is of this claim's QP, on a new connection.
func (c *claim) isAgain(p *client, r *report) bool {
	return c.client.pid == p.pid && c.last.Birth == r.Birth
}

// remove forgets a claim.
func (c *claim) remove() {
	c.abandonVerb()
	c.leaveBucket()
	c.setUnconfirmed(false)
	delete(c.client.claims, c.last.Slot)
	delete(c.device.claims, c.key.QPN)
}

// drop is remove, for a claim that may have been all that was left of its client.
func (c *claim) drop() {
	c.remove()
	if !c.client.connected && len(c.client.claims) == 0 {
		c.client.forget()
	}
}

// end is drop for a QP that is gone. It keeps the QP's last count for the agent, unless that count is in doubt.
// reported is the count that came with the report of the QP's end, or 0 if there was no such report.
func (c *claim) end(reported uint64) {
	s := &c.client.memory.slots[c.last.Slot]
	inSlot := s.bytes.Load() // before the birth, which says whose count this is
	birth := s.birth.Load()
	sent := max(reported, c.audit.last.bytes)
	isLeftInSlot := birth == 0 && reported == 0
	if isLeftInSlot || birth == uint64(c.last.Birth) {
		sent = max(sent, inSlot)
	}

	d := c.device
	isTrusted := c.last.Unseen == 0 && monotonic() >= c.audit.suspectUntil
	if isTrusted && len(d.ended) < slots {
		d.ended = append(d.ended, core.Ended{Key: c.key, Tx: sent})
	}
	c.drop()
}

// slot returns the QP's place in its process's memory, or nil once the QP is gone.
func (c *claim) slot() *slot {
	if c.client.claims[c.last.Slot] != c {
		return nil
	}
	if s := &c.client.memory.slots[c.last.Slot]; s.birth.Load() == uint64(c.last.Birth) {
		return s
	}
	return nil
}

// update takes in a further report of the same QP.
func (c *claim) update(r *report) {
	// The library ends a limit in these states, and the next connection has new sequence numbers.
	isDown := r.state() == rdma.Reset || r.state() == rdma.Err
	if isDown && r.State != c.last.State {
		c.leaveBucket()
		_ = c.setLimit(rdma.Limit{}, 0) // fails only if the QP is gone
		c.audit = audit{}
	}
	if r.Next.Peer != 0 || r.state() == rdma.Reset {
		c.remote = r.Next.Peer
	}
	c.last = *r
}

// describe says of a QP, as the kernel shows it, that it is under the pacer.
func (c *claim) describe(device *rdma.Device, qp *core.QP) {
	c.client.describe(device, qp)
	software := rules.MechanismUnderPacer(device, qp.Type) == policy.Software
	if software && c.last.Unseen != 0 {
		qp.Unreachable = unseen
	}
	if c.last.DEVX != 0 {
		qp.Unreachable = devx
	}

	// Once the device is known to pace the QP, the agent would never lift a limit that the library still holds.
	s := c.slot()
	holdsSoftwareLimit := s != nil && s.limit.Load() != 0
	isPacedByDevice := !software && device.Capabilities.RateLimit != nil
	if holdsSoftwareLimit && isPacedByDevice {
		_ = c.setLimit(rdma.Limit{}, 0) // the slot is there
	}
}

// describe marks one of the process's QPs as under the pacer, and adds the process's own labels.
func (p *client) describe(device *rdma.Device, qp *core.QP) {
	qp.Pacer = true
	qp.Labels = withLabels(qp.Labels, p.labels)
	if rules.MechanismUnderPacer(device, qp.Type) == policy.Software {
		qp.Unreachable = "" // a software limit needs no borrowed file
	}
}

// setLimit gives the library a limit that ends after life, or with 0 never. The library reads it before its
// next post, so there is nothing to wait for, even if its process is stopped.
func (c *claim) setLimit(limit rdma.Limit, life time.Duration) error {
	s := c.slot()
	if s == nil {
		return core.ErrGone
	}
	c.written.limit = packLimit(limit)
	c.written.expiry = c.client.expiryAfter(life)
	c.write(s)
	c.audit.setLimit(limit)
	return nil
}

// write stores the QP's limit and bucket in its slot. The edition goes last, as the library acts when that changes.
func (c *claim) write(s *slot) {
	// An edition has the QP's birth in its upper half, and counts the writes in its lower half.
	writes := uint32(s.edition.Load() + 1)
	c.written.edition = uint64(c.last.Birth)<<32 | uint64(writes)
	s.share.Store(c.sharePlace())
	s.limit.Store(c.written.limit)
	s.expiry.Store(c.written.expiry)
	s.edition.Store(c.written.edition)
}

// sharePlace is the QP's bucket as a slot names it: the index of its share plus 1, or 0 for none.
func (c *claim) sharePlace() uint32 {
	if c.bucket == nil {
		return 0
	}
	return uint32(c.bucket.place + 1)
}

// isAltered reports whether the process has overwritten a limit in its slot.
func (c *claim) isAltered(s *slot) bool {
	w := c.written
	if w.limit == 0 && c.bucket == nil {
		return false
	}
	return s.limit.Load() != w.limit || s.expiry.Load() != w.expiry || s.edition.Load() != w.edition || s.share.Load() != c.sharePlace()
}

// count replaces the kernel's estimate with the library's count, unless that is in doubt. sequenced is the packets
// that the QP has sent by its sequence numbers. It reports whether the library has a count of the QP.
func (c *claim) count(estimate *rdma.QPBytes, sequenced uint64) (counted bool) {
	s := c.slot()
	if s == nil || c.last.Unseen != 0 {
		return false
	}
	now := counts{at: monotonic(), bytes: s.bytes.Load(), packets: s.packets.Load(), sequenced: sequenced}
	if c.isAltered(s) {
		c.write(s)
		c.audit.suspectUntil = now.at + suspicion
	}

	c.received = max(c.received, estimate.Rx) // the kernel is not asked at every reading
	estimate.Rx = c.received
	estimate.Bypassed = c.audit.read(now)
	if c.bucket != nil {
		estimate.Bypassed = estimate.Bypassed || c.bucket.bypassed
		estimate.Waited = c.bucket.waited
	}

	prefersEstimate := estimate.Bypassed && estimate.Estimated
	if !prefersEstimate {
		estimate.Tx = now.bytes
		estimate.Estimated = false
		addReads(estimate, s.fetched.Load())
	}
	return true
}

// addReads takes in the part of the library's count that is READ data. The sequence numbers show none of it as received.
func addReads(count *rdma.QPBytes, fetched uint64) {
	fetched = min(fetched, count.Tx) // it was read after Tx, and may have grown meanwhile
	if fetched == 0 {
		return
	}
	count.Rx += fetched
	count.ReadsKnown = true
	count.Read = &rdma.ReadBytes{Out: count.Tx - fetched, Usage: count.Tx}
}
