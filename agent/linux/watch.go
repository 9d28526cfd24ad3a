package linux

import (
	"context"
	"sync"
	"time"

	"qpacer/agent/linux/qptable"
)

// The kernel has no event for a new QP, and a listing costs a firmware command for each QP. So the host polls
// the device's count of its objects, which costs none, and reads a few QPs each time.
const pollInterval = 200 * time.Millisecond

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
			if d.link == nil || d.unlisted {
				continue
			}
			// Each device has its own goroutine, so that a slow device holds up no other.
			wasPolling := d.polling.Swap(true)
			if wasPolling {
				continue
			}
			polls.Go(func() {
				defer d.polling.Store(false)
				if d.poll() {
					changed(name)
				}
			})
		}
	}
}

// poll reports whether the device's QPs have changed, or may have. It tries the cheapest signs first.
func (d *Device) poll() bool {
	if d.isListing() {
		return false
	}
	baseline := ask(d, (*qptable.Table).Baseline)
	if !baseline.Rested {
		return false
	}
	if baseline.Unsettled {
		return true
	}

	census, err := d.link.Census()
	if err == nil && census != baseline.Last.Census {
		return true
	}
	enforces := d.enforces()
	if enforces && (d.findsNextNumber() || d.findsNewShaper(&baseline.Last)) {
		return true
	}
	return d.findsSurge() || d.findsChangedQP(enforces)
}

func (d *Device) isListing() bool {
	if !d.listing.TryLock() {
		return true
	}
	d.listing.Unlock()
	return false
}

// findsNextNumber looks for a new QP just after the newest one's number.
func (d *Device) findsNextNumber() bool {
	candidates := ask(d, (*qptable.Table).NextNumbers)
	for _, candidate := range candidates {
		if _, err := d.link.QP(candidate); err == nil {
			d.update(func(t *qptable.Table) { t.RecordNewest(candidate) })
			return true
		}
	}
	return false
}

// findsNewShaper looks in debugfs for a QP that has been made since a listing.
func (d *Device) findsNewShaper(last *qptable.Listing) bool {
	dirChanged := !d.shapers.changedAt().Equal(last.ShapersChanged)
	return dirChanged && d.shapers.hasQPFrom(last.Began)
}

// findsSurge reports whether the ports carry so many more packets than before that some QP's numbers could wrap unseen.
func (d *Device) findsSurge() bool {
	due := ask(d, (*qptable.Table).PortPacketsDue)
	if !due {
		return false
	}
	packets := d.dir.total(sentPackets) + d.dir.total(receivedPackets)
	return ask(d, func(t *qptable.Table) bool { return t.RecordPortPackets(packets) })
}

// findsChangedQP reads a few QPs, and reports whether one has gone or is in another state.
func (d *Device) findsChangedQP(enforces bool) bool {
	qps := ask(d, func(t *qptable.Table) []*qptable.QP { return t.SpotChecks(enforces) })
	for _, q := range qps {
		reading, err := d.reread(q)
		if err != nil || reading.State != d.lastListed(q).State {
			return true
		}
	}
	return false
}
