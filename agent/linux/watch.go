package linux

import (
	"context"
	"slices"
	"sync"
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

// The kernel has no event for a new QP, and a listing costs a firmware command for each QP. So the host
// polls the device's count of its objects, which costs none, and looks at a few QPs in turn.
const (
	pollInterval = 200 * time.Millisecond
	// A poll looks at up to spotChecks QPs that are not yet connected, and as many others, that have not been
	// read for spotCheckAge. The count misses a QP that is connected late, or is swapped for another.
	spotChecks   = 25
	spotCheckAge = 300 * time.Millisecond
	// It also tries so many numbers after the newest QP's. One that is free costs no firmware command.
	nextNumbers = 8
)

// Watch calls changed with a device's name whenever its QPs should be listed again, until ctx ends.
func (h *Host) Watch(ctx context.Context, changed func(device string)) {
	var polls sync.WaitGroup
	defer polls.Wait()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for name, d := range h.known() {
			if d.link != nil && !d.unlisted && d.polling.CompareAndSwap(false, true) { // a slow device holds up no other
				polls.Go(func() {
					defer d.polling.Store(false)
					if d.poll() {
						changed(name)
					}
				})
			}
		}
	}
}

// poll reports whether the device's QPs have changed, or may have.
func (d *Device) poll() bool {
	if !d.listing.TryLock() {
		return false
	}
	d.listing.Unlock()
	d.mu.Lock()
	last := d.last
	unreported := d.unreported
	d.mu.Unlock()
	if !last.rested() {
		return false
	}
	// One change is seldom the last, and a listing under changes may have skipped a QP.
	if unreported || last.changed {
		return true
	}
	if census, err := d.link.Census(); err == nil && census != last.census {
		return true
	}
	if d.paces() && (d.hasSuccessor() || !d.shapers.changedAt().Equal(last.shapersChanged) && d.shapers.hasQPFrom(last.began)) {
		return true
	}
	if d.surges() {
		return true
	}
	return slices.ContainsFunc(d.toLookAt(), func(q *qp) bool {
		reading, err := d.reread(q)
		d.mu.Lock()
		defer d.mu.Unlock()
		return err != nil || reading.State != q.State
	})
}

// hasSuccessor looks for a new QP where a driver that gives its numbers out in turn would have put it.
func (d *Device) hasSuccessor() bool {
	d.mu.Lock()
	next := d.newest
	unknown := []kernel.QP(nil)
	for range nextNumbers {
		next.QPN++
		if d.qps[next.QPN] == nil {
			unknown = append(unknown, next)
		}
	}
	d.mu.Unlock()
	return slices.ContainsFunc(unknown, func(number kernel.QP) bool {
		if _, err := d.link.QP(number); err != nil {
			return false
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.newest = number // so that one which no listing shows is not found again and again
		return true
	})
}

// rested leaves the firmware to the applications for half of the time, under churn.
func (l *listed) rested() bool { return time.Since(l.ended) >= l.ended.Sub(l.began) }

// toLookAt returns the QPs that a poll reads.
func (d *Device) toLookAt() (qps []*qp) {
	paces := d.paces()
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	var connecting, others []*qp
	for _, q := range d.qps {
		switch {
		case q.unanswered: // each listing tries it again
		case q.due(now):
			qps = append(qps, q)
		case !paces || q.Module != "" || now.Sub(q.at) < spotCheckAge:
		case q.State == rdma.Reset || q.State == rdma.Init || q.State == rdma.RTR:
			connecting = append(connecting, q)
		default:
			others = append(others, q)
		}
	}
	for _, kind := range [][]*qp{connecting, others} {
		slices.SortFunc(kind, func(a, b *qp) int { return a.at.Compare(b.at) })
		qps = append(qps, kind[:min(len(kind), spotChecks)]...)
	}
	return qps
}
