package core

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unique"

	"qpacer/internal/rules"
	"qpacer/rdma"
)

// payers says which running totals a QP's bytes go to.
type payers struct {
	tenant string
	// policies govern the QP, and are separated by commas: its cap or exemption, and the budgets that it draws on.
	policies string
	// holder is the one whose limit it has, or "".
	holder string
}

// tally follows one QP's bytes into the running totals. payers and limit are as of the bytes not yet counted.
type tally struct {
	// counted is all of the QP's bytes that the totals have, and last its count at the last reading. They
	// differ because an estimate starts from 0 with each agent, where a true count goes on.
	counted, last uint64
	// at is when it was last counted or first seen, as uptime.Instant.Elapsed gives it. It is 0 until Decide.
	at     time.Duration
	payers unique.Handle[payers]
	// part is what the QP adds to a sum of limits, where that is less than limit as it shares its shaper. Otherwise it is 0.
	limit, part uint32
	flags       tallyFlags
}

// tallyFlags are saved, so they keep their values.
type tallyFlags uint8

const (
	// begun: the QP has been counted. guessed: its last count was an estimate.
	begun tallyFlags = 1 << iota
	guessed
	// inherited: it is older than the totals, so its first true count is of bytes that are not theirs.
	inherited
	// frozen: its policies have changed since the last reading, and payers and limit are those from before.
	frozen
	// misfiled: payers must be worked out again.
	misfiled
)

// Ended is the last byte count of a QP that is gone.
type Ended struct {
	Key
	Tx        uint64
	Estimated bool
}

func (e Ended) counted() counted { return counted{tx: e.Tx, estimate: e.Estimated} }

// counted is what one reading adds to a tally.
type counted struct {
	tx       uint64
	estimate bool
	// excess is how many bytes more the QP's limit has counted than tx has grown by. Its policies go by that.
	excess int64
	// waited is for how long work has waited for the QP's bucket since the last count.
	waited time.Duration
}

// departed is the tally of a QP that is gone, or that an earlier agent counted. It waits for the QP's last
// count, or for the QP to turn up again.
type departed struct {
	tally
	// until is when the QP went, or 0 until Decide.
	until time.Duration
	// readings counts the reports' readings that it has waited through.
	readings int
}

// counting is a device's part in the running totals.
type counting struct {
	// countedAt is when the device's QPs were last counted, or 0 if they never have been.
	countedAt time.Duration
	// recount is set while some tally is frozen, so that a reading parts the bytes before a change from those after.
	recount  bool
	departed map[Key]*departed
	// readMeters are those of the QPs that have one.
	readMeters map[*qp]*readMeter
	// unstamped are the times that the next Decide fills in.
	unstamped []*time.Duration
	// limits has the sum of each line's limits, in the longest part of this round in which it had any.
	limits map[*line]limitSum
	// sampled is set once the device has been measured in this round.
	sampled bool
	// filed is the last QP that was given its payers. Its neighbours mostly have the same.
	filed struct {
		resolution *rules.Resolution
		payers     unique.Handle[payers]
	}
}

type limitSum struct {
	kbps   rdma.Kbps
	lasted time.Duration
}

// arrive starts the tally of a QP that is new to the agent.
func (d *device) arrive(q *qp) {
	if d.countedAt == 0 {
		q.tally.flags = inherited
	} else {
		d.unstamped = append(d.unstamped, &q.tally.at)
	}
}

// depart keeps the tally of a QP that is going.
func (d *device) depart(q *qp) {
	delete(d.readMeters, q)
	if d.countedAt == 0 || d.departed[q.key()] != nil {
		return
	}
	d.file(q)
	gone := &departed{tally: q.tally}
	d.departed[q.key()], d.unstamped = gone, append(d.unstamped, &gone.until)
}

func (d *device) stamp(now time.Duration) {
	for _, at := range d.unstamped {
		if *at == 0 {
			*at = now
		}
	}
	d.unstamped = nil
}

// regovern is called before a QP gets a resolution with other payers.
func (d *device) regovern(q *qp) {
	if d.countedAt != 0 && q.tally.flags&frozen == 0 {
		d.file(q)
		q.tally.flags |= frozen
		d.recount = true
		d.unmarked = true
	}
}

// samePayers reports whether the same policies govern, at whatever revisions.
func samePayers(a, b *rules.Resolution) bool {
	same := func(a, b *rules.Verdict) bool {
		return a == b || a != nil && b != nil && a.Policy.Name == b.Policy.Name && a.Status == b.Status
	}
	return governedAlike(a, b, same) && same(refusedWinner(a), refusedWinner(b))
}

// refusedWinner returns the cap that wins a QP and cannot limit it, or nil. Its history has that QP too,
// or a cap that holds only some of its QPs would seem to hold them all.
func refusedWinner(r *rules.Resolution) *rules.Verdict {
	if len(r.Caps) > 0 && r.Caps[0].Status.Refused() {
		return &r.Caps[0]
	}
	for i := range r.TenantCaps {
		if v := &r.TenantCaps[i]; v.Status.Refused() && r.Wins(v.Policy.Name) {
			return v
		}
	}
	return nil
}

func sameGovernors(a, b *rules.Resolution) bool {
	return governedAlike(a, b, func(a, b *rules.Verdict) bool { return !differ(a, b) })
}

func governedAlike(a, b *rules.Resolution, same func(a, b *rules.Verdict) bool) bool {
	return same(a.Cap, b.Cap) && same(a.TenantCap, b.TenantCap) && slices.EqualFunc(a.Drawn, b.Drawn, same)
}

// file brings a QP's payers and limit up to date, unless they are frozen.
func (d *device) file(q *qp) {
	t := &q.tally
	if t.flags&frozen != 0 {
		return
	}
	var holder string
	t.limit = 0
	if q.Policy != "" && q.strikes < maxStrikes && q.inForce().RateKbps != 0 {
		holder = q.Policy
		t.limit = q.inForce().RateKbps
	}
	t.part = 0
	if q.place.sharedBy > 1 {
		t.part = min(t.limit, max(q.sharing.RateKbps/q.place.sharedBy, 1))
	}
	if t.flags&misfiled == 0 && t.payers != (unique.Handle[payers]{}) && t.payers.Value().holder == holder {
		return
	}
	if last := &d.filed; last.resolution != q.resolution || last.payers.Value().holder != holder {
		last.resolution = q.resolution
		last.payers = unique.Make(d.payersOf(q, holder))
	}
	t.payers = d.filed.payers
	t.flags = t.flags &^ misfiled
}

func (d *device) payersOf(q *qp, holder string) payers {
	tenant, labelled := q.resolution.Class().Labels.Lookup(rdma.KeyTenant)
	if !labelled {
		tenant, _ = d.target.Lookup(rdma.KeyTenant)
	}
	var names []string
	for _, governor := range [...]*rules.Verdict{q.resolution.Cap, q.resolution.TenantCap, refusedWinner(q.resolution)} {
		if governor != nil {
			names = append(names, governor.Policy.Name)
		}
	}
	for _, drawn := range q.resolution.Drawn {
		names = append(names, drawn.Policy.Name)
	}
	return payers{tenant, strings.Join(names, ","), holder}
}

// take returns the bytes that a count adds to the totals, and false if it only says where they start.
func (t *tally) take(tx uint64, estimate bool) (sent uint64, measured bool) {
	was := t.flags
	t.flags = was&^guessed | begun
	if estimate {
		t.flags |= guessed
	}
	switch {
	case was&inherited != 0 && !estimate:
		t.counted = tx
		t.flags = t.flags &^ inherited
	case was&begun == 0:
		measured = was&inherited == 0
		if measured {
			sent = tx
		}
	case was&guessed == 0 && estimate: // the estimate goes on from here
	case estimate && tx >= t.last:
		sent = tx - t.last
		measured = true
	case !estimate && (was&guessed != 0 || tx >= t.last):
		sent = tx - min(t.counted, tx)
		measured = true
	default: // the count has started again
		sent = tx
		measured = true
		if !estimate {
			t.counted = 0
		}
	}
	t.last = tx
	t.counted = t.counted + sent
	return sent, measured
}

// count adds a reading to the totals.
func (h *Host) count(d *device, read Reading) {
	if d.blind() {
		return
	}
	now := read.middle()
	entering := entries{totals: &h.totals, limits: map[*line]*rdma.Kbps{}}
	for _, end := range read.Ended {
		if gone := d.departed[end.Key]; gone != nil {
			entering.enter(&gone.tally, end.counted(), d.countedAt, min(cmp.Or(gone.until, now), now))
			delete(d.departed, end.Key)
		} else if q := d.qp(end.Key); q != nil {
			d.file(q)
			entering.enter(&q.tally, end.counted(), d.countedAt, now)
			// After the last estimate, a count under this key is of another QP. After the pacer's last, it may be this one's estimate.
			if end.Estimated {
				q.tally = tally{at: now}
			}
		}
	}
	d.rejoin()
	// The limits of QPs that have ended stand in only where none is left, or churn would multiply them.
	for line, limit := range entering.limits {
		if *limit != 0 && d.limits[line].kbps == 0 {
			d.limits[line] = limitSum{kbps: entering.highest}
		}
		*limit = 0
	}
	d.each(read, func(q *qp, count *rdma.QPBytes) {
		// A count may be of another QP, whose number this one has been given since.
		if count.Birth == 0 || count.Birth == q.birth {
			d.file(q)
			c := counted{tx: count.Usage(), estimate: count.Estimated}
			c.excess = d.takeExcess(q, count)
			c.waited = q.member.takeWait(count)
			entering.enter(&q.tally, c, d.countedAt, now)
		}
	})
	for line, limit := range entering.limits {
		if lasted := now - d.countedAt; *limit != 0 && lasted >= d.limits[line].lasted {
			d.limits[line] = limitSum{*limit, lasted}
		}
	}
	if d.recount {
		for _, q := range d.qps {
			q.tally.flags &^= frozen
		}
	}
	d.countedAt = max(now, 1)
	d.recount = false
}

// rejoin gives their tallies back to the QPs that are still there.
func (d *device) rejoin() {
	for key, gone := range d.departed {
		if q := d.qp(key); q != nil {
			if q.tally.flags&begun == 0 {
				q.tally = gone.tally
				q.tally.flags |= misfiled
			}
			delete(d.departed, key)
		}
	}
}

// forgetDeparted gives up on last counts that two reports' readings have not brought.
func (d *device) forgetDeparted() {
	for key, gone := range d.departed {
		gone.readings++
		if gone.readings >= 2 {
			delete(d.departed, key)
		}
	}
}
