package devicesim

import "qpacer/rdma"

// change brings a QP up to date, edits it, and has its traffic follow its new state and limit.
// It fails with rdma.ENOENT if there is no such QP.
func (d *Device) change(qpn uint32, edit func(*segment, *qp) error) error {
	s := d.lock()
	defer s.mu.Unlock()
	return d.changeLocked(s, qpn, edit)
}

// changeLocked is change for a caller that holds the segment's lock.
func (d *Device) changeLocked(s *segment, qpn uint32, edit func(*segment, *qp) error) error {
	q := d.qps.find(qpn)
	if q == nil {
		return rdma.ENOENT
	}
	s.sync()
	q.advance(s.now)
	state := q.State
	limit := q.Shaper
	err := edit(s, q)

	s.followLimit(q, limit)
	if q.State != state {
		endsLimits := q.State == rdma.Reset || q.State == rdma.Err
		if q.pacer != nil && endsLimits {
			q.pacer.own = rdma.Limit{}
			q.leaveBucket(s.now)
		}
		q.halt()
		s.changed()
	}
	return err
}

// followLimit slows a QP at once if its shaper is no longer what it was before.
func (s *segment) followLimit(q *qp, before rdma.Limit) {
	if q.Shaper != before {
		q.restrain()
		s.changed()
	}
}

// SetLimit is the rate-only call. It fails with an rdma.Errno.
//
// A fleet-wide change makes millions of these calls. So a change from one rate to another reads a cheaper clock, and
// may take effect from a moment ago, though never from before the device's last reading. A call that adds or lifts a
// limit reads the exact clock.
func (d *Device) SetLimit(qpn uint32, limit rdma.Limit) error {
	s := d.lock()
	defer s.mu.Unlock()
	return d.setLimit(s, d.qps.find(qpn), limit)
}

// SetLimitOf is SetLimit for a caller that holds one QP, and must not reach a later one of the same number.
func (d *Device) SetLimitOf(qpn uint32, birth uint64, limit rdma.Limit) error {
	s := d.lock()
	defer s.mu.Unlock()
	if q := d.qps.find(qpn); q != nil && q.born() == birth {
		return d.setLimit(s, q, limit)
	}
	return rdma.ENOENT
}

func (d *Device) setLimit(s *segment, q *qp, limit rdma.Limit) error {
	if q == nil {
		return rdma.ENOENT
	}
	if err := d.admitCommand(q, true); err != nil {
		return err
	}
	before := q.Shaper
	if before.RateKbps != 0 && limit.RateKbps != 0 {
		s.syncTo(s.fabric.recent())
	} else {
		s.sync()
	}
	q.advance(s.now)
	err := d.driver.SetRate(&q.QP, limit)
	s.followLimit(q, before)
	return err
}

// Modify is the modify verb, as a process calls it. It fails with an rdma.Errno.
func (d *Device) Modify(qpn uint32, m rdma.Modify) error {
	isRateOnly := m.Limit != nil && m.State == ""
	if isRateOnly {
		return d.SetLimit(qpn, *m.Limit)
	}

	var rate *uint32
	if m.Limit != nil {
		rate = &m.Limit.RateKbps
	}
	return d.change(qpn, func(_ *segment, q *qp) error {
		if err := d.admitCommand(q, rate != nil); err != nil {
			return err
		}
		return d.driver.Transition(&q.QP, m.State, rate)
	})
}

// admitCommand counts a process's command, and fails it if it cannot reach the driver or would time out there.
func (d *Device) admitCommand(q *qp, carriesRate bool) error {
	if carriesRate {
		q.modifies++
	}
	if q.Kernel {
		return rdma.ENOENT // no process has a handle for it
	}
	if carriesRate && d.timingOut {
		return rdma.ETIMEDOUT
	}
	return nil
}

// Move takes a QP to a state without a process's verb: as the kernel does with its own QPs, as
// hardware does after a failed send (SQE), or by force where the driver has no way there (SQD on mlx5).
func (d *Device) Move(qpn uint32, to rdma.QPState) error {
	return d.change(qpn, func(_ *segment, q *qp) error {
		if q.State == rdma.RTS && !d.HasVerbFor(to) {
			q.State = to
			return nil
		}
		return d.driver.Transition(&q.QP, to, nil)
	})
}

// HasVerbFor reports whether the modify verb can lead to a state on this device.
func (d *Device) HasVerbFor(state rdma.QPState) bool {
	if state == rdma.SQD {
		return d.info.Driver != rdma.Mlx5
	}
	return state != rdma.SQE
}

// Path lists the states that a QP goes through from RESET to a state.
func Path(to rdma.QPState) []rdma.QPState {
	up := []rdma.QPState{rdma.Init, rdma.RTR, rdma.RTS, to}
	switch to {
	case rdma.Reset:
		return nil
	case rdma.Init:
		return up[:1]
	case rdma.RTR:
		return up[:2]
	case rdma.RTS:
		return up[:3]
	default:
		return up
	}
}

// Modifies counts the commands with a rate that the device's present QPs have had.
func (d *Device) Modifies() (sum uint64) {
	defer d.lock().mu.Unlock()
	for _, q := range d.qps.all {
		sum += uint64(q.modifies)
	}
	return sum
}
