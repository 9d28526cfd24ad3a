package ingest

import (
	"slices"
	"sync"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/store/record"
)

// maxOffers is more pushes than an agent queues. A host that is further behind confirms nothing until it catches up.
const maxOffers = 128

// Offers remembers the sets of policies that one stream's host may yet acknowledge, oldest first. A digest
// that the stream has not met confirms nothing, as it may be from before a restore.
type Offers struct {
	mu   sync.Mutex
	list []offer
}

// offer is the digest of a set of policies, and what a host confirms by reporting that digest.
type offer struct {
	digest string
	record.Confirmation
}

// Note takes in the set that a snapshot has for the host, before that is pushed.
func (o *Offers) Note(snapshot *fleet.Snapshot, host string) {
	h := snapshot.Host(host)
	if h == nil {
		return
	}
	next := offer{h.DesiredDigest, snapshot.ConfirmationOf(h)}
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := len(o.list); n > 0 && o.list[n-1].digest == next.digest {
		// A later revision alone is not worth storing, or each write would rewrite every host's row.
		if o.list[n-1].Placement != next.Placement {
			o.list[n-1] = next
		}
		return
	}
	if len(o.list) == maxOffers {
		o.list = slices.Delete(o.list, 0, 1)
	}
	o.list = append(o.list, next)
}

// confirmedBy returns what a report confirms, which may be nothing, and forgets the sets before that.
func (o *Offers) confirmedBy(report *stream.Report) record.Confirmation {
	o.mu.Lock()
	defer o.mu.Unlock()
	i := slices.IndexFunc(o.list, func(offered offer) bool { return offered.digest == report.Follows() })
	if i < 0 {
		return record.Confirmation{}
	}
	o.list = slices.Delete(o.list, 0, i)
	confirmation := o.list[0].Confirmation
	if report.Lapsed != nil {
		confirmation.Lapse = report.Lapsed.At.UTC()
	}
	return confirmation
}
