package hostlink

import (
	"sync"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
)

// difference is what turns one set of policies into another. It is never changed once made.
type difference struct {
	// from is nil for a host that is sent its whole set.
	from, to *fleet.PolicySet
	changed  []stream.Policy
	removed  []string
}

// differences remembers the last difference. Most hosts go from the same set to the same set, and so share one, which
// may have thousands of policies. It is safe for concurrent use.
type differences struct {
	mu   sync.Mutex
	last *difference
}

func (c *differences) between(from, to *fleet.PolicySet) *difference {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil || c.last.from != from || c.last.to != to {
		c.last = newDifference(from, to)
	}
	return c.last
}

// newDifference compares pointers, which is enough because snapshots share the policies that have not changed.
func newDifference(from, to *fleet.PolicySet) *difference {
	d := &difference{from: from, to: to}
	var had []*fleet.Policy
	if from != nil {
		had = from.Desired
	}

	for _, p := range to.Desired {
		for len(had) > 0 && had[0] != p && had[0].Name < p.Name {
			d.removed = append(d.removed, had[0].Name)
			had = had[1:]
		}

		var old *fleet.Policy
		if len(had) > 0 && had[0].Name == p.Name {
			old = had[0]
			had = had[1:]
		}
		if old != p {
			d.changed = append(d.changed, p.Pushed)
		}
	}

	for _, p := range had {
		d.removed = append(d.removed, p.Name)
	}
	return d
}
