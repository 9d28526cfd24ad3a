package linux

import (
	"errors"
	"slices"
	"syscall"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

// pair queries the handles between two readings of the QPs, and matches them.
func (d *Device) pair(verbs kernel.Verbs, qps []*qp, handles []handle) ([]*binding, error) {
	if len(handles) == 0 {
		return nil, nil
	}
	// A QP that the driver does not answer for matches nothing, and must not keep the others from it.
	d.mu.Lock()
	all := len(qps)
	qps = slices.DeleteFunc(slices.Clone(qps), func(q *qp) bool { return q.unanswered })
	d.mu.Unlock()

	spans := make([]span, len(qps))
	read := func(into func(*span) *kernel.QP) error {
		for i, q := range qps {
			reading, err := d.reread(q)
			if err == nil {
				*into(&spans[i]) = reading
			} else if !errors.Is(err, core.ErrGone) {
				return err
			}
		}
		return nil
	}
	if err := read(func(s *span) *kernel.QP { return &s.before }); err != nil {
		return nil, err
	}
	readings, lastVerbs, err := query(verbs, handles, all-len(qps))
	if err != nil {
		return nil, err
	}
	dying, err := countDying(verbs, handles, readings, lastVerbs)
	if err != nil {
		return nil, err
	}
	if err := read(func(s *span) *kernel.QP { return &s.after }); err != nil {
		return nil, err
	}
	// A QP that is still listed, and whose handle could not be queried, might be given a look-alike's.
	if dying > 0 && dying > countSpares(spans, readings) {
		return nil, errOutdated
	}

	var bindings []*binding
	for _, p := range match(spans, readings) {
		// Before RTR all QPs look alike, and none takes a limit.
		if !receiving(spans[p.qps[0]].before.State) {
			continue
		}
		b := &binding{stamps: map[handle]kernel.Stamp{}}
		for i, h := range p.handles {
			b.qps = append(b.qps, qps[p.qps[i]])
			b.handles = append(b.handles, handles[h])
			b.stamps[handles[h]] = lastVerbs[h].Stamp
			if began := lastVerbs[h].Began; began.After(b.lastVerb) {
				b.lastVerb = began
			}
		}
		bindings = append(bindings, b)
	}
	return bindings, nil
}

// query reads each handle's QP. One that is being destroyed, or is of a kind that cannot be read, gets a zero reading.
// So may as many more as are known to be unanswered. After those, it is the device that fails.
func query(verbs kernel.Verbs, handles []handle, unanswered int) ([]kernel.Reading, []kernel.Verb, error) {
	readings := make([]kernel.Reading, len(handles))
	lastVerbs := make([]kernel.Verb, len(handles))
	for i, h := range handles {
		err := borrow(verbs, h.Descriptor, func(c kernel.Context) error {
			reading, last, err := c.Query(h.number)
			lastVerbs[i] = last
			if err == nil {
				readings[i] = reading
			} else if errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ETIMEDOUT) {
				if unanswered == 0 {
					return errno(err)
				}
				unanswered--
			}
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return readings, lastVerbs, nil
}

// countDying counts the handles that were not queried because of a destroy, which may not have ended yet.
func countDying(verbs kernel.Verbs, handles []handle, readings []kernel.Reading, lastVerbs []kernel.Verb) (dying int, err error) {
	unread := map[kernel.Descriptor][]int{}
	for i, h := range handles {
		if lastVerbs[i].Destroy && readings[i] == (kernel.Reading{}) {
			unread[h.Descriptor] = append(unread[h.Descriptor], i)
		}
	}
	for descriptor, indexes := range unread {
		err = errors.Join(err, borrow(verbs, descriptor, func(c kernel.Context) error {
			numbers, err := c.Handles()
			slices.Sort(numbers)
			for _, i := range indexes {
				_, listed := slices.BinarySearch(numbers, handles[i].number)
				// A later verb that is no destroy is on a new QP.
				if last, err := c.LastVerb(handles[i].number); listed && (err != nil || last.Destroy) {
					dying++
				}
			}
			return err
		}))
	}
	return dying, err
}

// countSpares counts the QPs in RESET that no queried handle stands for. Such a QP has had no verb, so it
// looks like the destroyed one whose handle it has.
func countSpares(qps []span, handles []kernel.Reading) (spares int) {
	for _, qp := range qps {
		if qp.before.State == rdma.Reset && qp.after.State == rdma.Reset {
			spares++
		}
	}
	for _, handle := range handles {
		if handle.State == rdma.Reset {
			spares--
		}
	}
	return spares
}
