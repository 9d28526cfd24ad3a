package core

import (
	"cmp"
	"time"

	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// place is the bucket that a QP should spend from. The zero place is none.
type place struct {
	rdma.Sharing
	// sharedBy is how many QPs spend from it.
	sharedBy uint32
}

// placement is what the pacer has answered about a QP's bucket. It is kept apart from the QP's own limit, which
// hardware may refuse or be slow to set.
type placement struct {
	// sharing is the last that the pacer confirmed.
	sharing rdma.Sharing
	// sharingUnsure is set while the pacer may have another, of which none has a rate above sharingHighest.
	sharingUnsure  bool
	sharingHighest uint32
}

func (p *placement) doubtSharing(rateKbps uint32) {
	p.sharingUnsure = true
	p.sharingHighest = max(p.sharingHighest, rateKbps)
}

// placed reports whether the QP is known to be in the bucket that it should be in, or in none.
func (c *condition) placed() bool { return c.sharing == c.place.Sharing && !c.sharingUnsure }

// needsPlacing leaves alone a QP that cannot send and has never been in a bucket, as its pacer may not have told of it yet.
func (c *condition) needsPlacing() bool {
	return !c.placed() && (c.traits().Active(c.state) || c.sharing.Shaper != 0 || c.sharingHighest != 0)
}

// bucketHolding is the most that the QPs which are meant for one bucket may be sending now.
type bucketHolding struct {
	// inside is the bucket's rate, elsewhere that of others which some are still in, and loose the sum of the limits of those in none.
	inside, elsewhere, loose rdma.Kbps
}

// heldIn sums up what some QPs may be sending, when they are meant for the bucket with a number.
func heldIn(number uint32, qps []*qp) (held bucketHolding) {
	for _, q := range qps {
		held.inside = max(held.inside, rdma.Kbps(q.sharingHighest))
		switch {
		case q.sharing.Shaper == number:
			held.inside = max(held.inside, q.sharing.Rate())
		case q.sharing.Shaper != 0:
			held.elsewhere = max(held.elsewhere, q.sharing.Rate())
		case !q.Lifted:
			held.loose += q.inForce().Rate()
		}
	}
	return held
}

func (b bucketHolding) sum() rdma.Kbps { return b.inside + b.elsewhere + b.loose }

// addSharing has an order put the QP into its bucket too, or take it out.
func (q *qp) addSharing(order *Order, today time.Time) {
	if !q.resolution.Class().Pacer || q.placed() && q.place.Shaper == 0 {
		return
	}
	order.Shares = true
	order.Sharing = q.place.Sharing
	if order.Sharing.Shaper == 0 {
		return
	}
	order.SharingLife = lifeUntil(today, q.resolution.LastBudgetExpiry())
	// In software the QP's own bucket needs only its cap. With the share too, it would undo the shared one's depth.
	if order.Mechanism == policy.Software && order.Limit.MaxBurstBytes == 0 {
		var expiry *time.Time
		order.Limit.RateKbps, expiry = q.resolution.CapAlone()
		order.Life = lifeUntil(today, expiry)
	}
}

// lifeUntil is how long is left until a policy expires, or 0 if it does not.
func lifeUntil(today time.Time, expiry *time.Time) time.Duration {
	if expiry == nil {
		return 0
	}
	return max(expiry.Sub(today), 1)
}

// result is the setting that an order gives its QP, with the rate of its bucket where that is the lower.
func (o *Order) result() rules.Setting {
	setting := o.Setting
	if shared := o.Sharing.RateKbps; o.Mechanism == policy.Software && shared != 0 {
		setting.Limit.RateKbps = min(cmp.Or(setting.Limit.RateKbps, shared), shared)
	}
	return setting
}

// confirmSharing records that the pacer has taken an order's sharing.
func (d *device) confirmSharing(q *qp, sharing rdma.Sharing) {
	q.placement = placement{sharing: sharing}
	s := q.shaper()
	inItsBucket := s != nil && s.isBucket() && s.number == sharing.Shaper
	if inItsBucket && s.limit != sharing.Rate() {
		s.limitChanged(sharing.Rate())
		d.due.add(dueMark)
	}
}
