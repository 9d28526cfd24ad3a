package linux

import (
	"errors"
	"slices"
	"syscall"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/qptable"
)

// runMatching makes the readings that a matching needs, and returns the bindings that they prove.
func (d *Device) runMatching(verbs kernel.Verbs, m *qptable.Matching) ([]*qptable.Binding, error) {
	if len(m.Handles) == 0 {
		return nil, nil
	}
	before, err := d.rereadAll(m.QPs)
	if err != nil {
		return nil, err
	}
	if err := queryHandles(verbs, m); err != nil {
		return nil, err
	}
	if err := countDying(verbs, m); err != nil {
		return nil, err
	}
	after, err := d.rereadAll(m.QPs)
	if err != nil {
		return nil, err
	}

	for i := range m.Spans {
		m.Spans[i] = qptable.Span{Before: before[i], After: after[i]}
	}
	return m.Bindings()
}

// rereadAll gives a zero reading for a QP that has gone.
func (d *Device) rereadAll(qps []*qptable.QP) ([]kernel.QP, error) {
	readings := make([]kernel.QP, len(qps))
	for i, q := range qps {
		reading, err := d.reread(q)
		if err != nil && !errors.Is(err, core.ErrGone) {
			return nil, err
		}
		readings[i] = reading
	}
	return readings, nil
}

// queryHandles reads each handle's QP. A QP that is being destroyed, or is of a kind that cannot be read, keeps a zero reading.
// The driver may fail as many queries as there are unanswered QPs. If it fails more, the device itself is failing.
func queryHandles(verbs kernel.Verbs, m *qptable.Matching) error {
	failures := 0
	for i, h := range m.Handles {
		err := borrow(verbs, h.Descriptor, func(c kernel.Context) error {
			reading, last, err := c.Query(h.Number)
			m.LastVerbs[i] = last
			switch {
			case err == nil:
				m.Readings[i] = reading
			case errors.Is(err, syscall.EIO), errors.Is(err, syscall.ETIMEDOUT):
				failures++
				if failures > m.Unanswered {
					return errno(err)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// countDying looks again at the handles that were not queried because of a destroy, and counts those that are still there.
func countDying(verbs kernel.Verbs, m *qptable.Matching) error {
	unread := map[kernel.Descriptor][]uint32{}
	for i, h := range m.Handles {
		if m.LastVerbs[i].Destroy && m.Readings[i] == (kernel.Reading{}) {
			unread[h.Descriptor] = append(unread[h.Descriptor], h.Number)
		}
	}

	var failures error
	for descriptor, numbers := range unread {
		err := borrow(verbs, descriptor, func(c kernel.Context) error {
			present, err := c.Handles()
			slices.Sort(present)
			for _, number := range numbers {
				_, isPresent := slices.BinarySearch(present, number)
				last, verbErr := c.LastVerb(number)
				isNewQP := verbErr == nil && !last.Destroy
				if isPresent && !isNewQP {
					m.Dying++
				}
			}
			return err
		})
		failures = errors.Join(failures, err)
	}
	return failures
}
