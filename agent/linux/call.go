package linux

import (
	"context"
	"errors"
	"syscall"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/qptable"
	"qpacer/internal/plumbing/loop"
	"qpacer/rdma"
)

// makeCall sets a limit on the handles of a binding, after the last checks that doing so is safe.
func (d *Device) makeCall(ctx context.Context, call *qptable.Call) error {
	if d.wouldDisturb(call) {
		return qptable.Unmatched
	}
	verbs, err := d.verbs()
	if err != nil {
		return err
	}
	if call.Wait > 0 {
		waited := loop.Pause(ctx, call.Wait)
		if !waited {
			return ctx.Err()
		}
	}

	for _, q := range call.QPs {
		err := d.checkSettable(q)
		if errors.Is(err, core.ErrGone) && q != call.For {
			d.update(func(t *qptable.Table) { t.Outdate(call.Binding) })
			return qptable.ErrOutdated
		}
		if err != nil {
			return err
		}
	}
	// If the application sets a limit after this check, the handle's stamp changes, and the call fails.
	if err := d.checkShaper(call.For); err != nil {
		return err
	}

	d.update(func(t *qptable.Table) { t.BeginCall(call) })
	done, failure := setHandles(verbs, call)
	return ask(d, func(t *qptable.Table) error { return t.EndCall(call, done, failure) })
}

// setHandles stops at the first failure, and returns how many handles have got the limit.
func setHandles(verbs kernel.Verbs, call *qptable.Call) (done int, err error) {
	for i, h := range call.Handles {
		err := borrow(verbs, h.Descriptor, func(c kernel.Context) error {
			return errno(c.SetLimit(h.Number, call.Stamps[h], call.Limit))
		})
		if errors.Is(err, kernel.ErrChanged) || errors.Is(err, rdma.ENOENT) {
			return i, qptable.ErrOutdated
		}
		if err != nil {
			return i, err
		}
	}
	return len(call.Handles), nil
}

// wouldDisturb reports whether a call on look-alikes would upset a limit that their application has set.
// Where the driver has no read-back, the policy has leave to overwrite.
func (d *Device) wouldDisturb(call *qptable.Call) bool {
	if len(call.QPs) == 1 || !d.traits().ReadsBack {
		return false
	}
	shown := make([]rdma.ShaperState, len(call.QPs))
	for i, q := range call.QPs {
		shown[i], _ = d.shapers.read(q.QPN) // a listing logs why not
	}
	return ask(d, func(t *qptable.Table) bool { return t.WouldDisturb(call, shown) })
}

// checkShaper fails with core.ErrNewReadBack if a QP shows a limit of which the core has not been told.
func (d *Device) checkShaper(q *qptable.QP) error {
	if !d.traits().ReadsBack {
		return nil
	}
	shown, _ := d.shapers.read(q.QPN) // a shaper that cannot be read shows no limit, and a listing logs why
	return ask(d, func(t *qptable.Table) error { return t.RecordShaper(q, shown) })
}

// checkSettable reads a QP again, and fails with core.ErrGone unless a rate would take effect on it now. In the other
// states mlx5 stores a rate, which could fail the owner's next transition.
func (d *Device) checkSettable(q *qptable.QP) error {
	reading, err := d.reread(q)
	if err != nil {
		return err
	}
	if !d.traits().Settable(reading.State) {
		return core.ErrGone // the QP is no longer as it was listed, and the next listing says what it has become
	}
	return nil
}

var errnos = map[syscall.Errno]rdma.Errno{
	syscall.EINVAL: rdma.EINVAL, syscall.EIO: rdma.EIO, syscall.ENODEV: rdma.ENODEV, syscall.ENOENT: rdma.ENOENT, syscall.ENOMEM: rdma.ENOMEM,
	syscall.ENOSPC: rdma.ENOSPC, syscall.EOPNOTSUPP: rdma.EOPNOTSUPP, syscall.ETIME: rdma.ETIME, syscall.ETIMEDOUT: rdma.ETIMEDOUT,
}

// errno names a verb's failure as the agent knows it.
func errno(err error) error {
	if number, ok := errors.AsType[syscall.Errno](err); ok && errnos[number] != "" {
		return errnos[number]
	}
	return err
}
