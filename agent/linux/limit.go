package linux

import (
	"context"
	"errors"
	"slices"

	"qpacer/agent"
	"qpacer/agent/core"
	"qpacer/agent/linux/qptable"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// limitAttempts is how often a limit is tried while the owner's own verbs keep outdating its QP's binding.
const limitAttempts = 3

// Reach has nothing to prepare: each call borrows its owner's file, and gives it back.
func (d *Device) Reach(rdma.Owner) agent.Setter { return setter{d} }

// setter is a Device as an agent.Setter.
type setter struct{ *Device }

func (s setter) Set(ctx context.Context, key core.Key, order *core.Order) error {
	return s.SetLimit(ctx, key, order.Limit)
}

func (setter) Close() {}

// SetLimit makes the rate-only call on a QP. It fails with an rdma.Errno, core.ErrGone, core.ErrNewReadBack
// or a core.Unreachable, or with another error after which it is not known what limit the QP has.
func (d *Device) SetLimit(ctx context.Context, key core.Key, limit rdma.Limit) error {
	var target qptable.Target
	var err error
	d.update(func(t *qptable.Table) { target, err = t.Target(key) })
	if err != nil {
		return err
	}
	if !d.host.config.Enforce {
		return rdma.EOPNOTSUPP
	}
	if err := checkLimit(d.Describe(), target.Type, limit); err != nil {
		return err
	}
	if target.Process == nil {
		return qptable.NoHolder
	}

	d.reserve(target.Process)
	defer d.release(target.Process)
	earlier := ask(d, func(t *qptable.Table) *rdma.Limit { return t.Want(target.QP, limit) })
	err = d.applyWanted(ctx, target.Process, target.QP)
	if err == nil {
		return nil
	}

	d.update(func(t *qptable.Table) { t.Withdraw(target.QP, earlier, err) })
	if cause, isUnreachable := errors.AsType[core.Unreachable](err); isUnreachable {
		return d.recordUnreachable(target, cause)
	}
	return err
}

// checkLimit makes the checks that the agent's call bypasses: those of the provider library, and that of the range,
// which bnxt_re leaves to its firmware.
func checkLimit(device rdma.Device, qpType rdma.QPType, limit rdma.Limit) error {
	pacing := device.Capabilities.RateLimit
	if pacing == nil {
		// This is no errno. The core would take that as final, and not lift the limit once the capabilities are known again.
		return errors.New("the device's capabilities are not known")
	}
	if !pacing.Supported || !slices.Contains(pacing.QPTypes, qpType) {
		return rdma.EOPNOTSUPP
	}

	lifts := limit.RateKbps == 0
	shapesBursts := limit.MaxBurstBytes != 0 || limit.TypicalPacketBytes != 0
	canShapeBursts := pacing.Burst != nil && *pacing.Burst
	inRange := pacing.MinKbps <= limit.Rate() && limit.Rate() <= pacing.MaxKbps
	switch {
	case shapesBursts && (lifts || !canShapeBursts),
		lifts && rules.TraitsOf(device.Driver).LiftsToMax,
		!lifts && !inRange:
		return rdma.EINVAL
	}
	return nil
}

// applyWanted gives a QP its wanted limit, finding its handle first if need be. The caller has reserved the process.
func (d *Device) applyWanted(ctx context.Context, p *qptable.Process, q *qptable.QP) (err error) {
	for attempt := range limitAttempts {
		if attempt > 0 { // the process may have made QPs since the last listing, whose handles look like q's
			if err := d.list(); err != nil {
				return err
			}
		}

		var needsMatching bool
		d.update(func(t *qptable.Table) { needsMatching, err = t.NeedsMatching(q) })
		if err != nil {
			return err
		}
		if needsMatching {
			err = d.bind(p)
		}
		if errors.Is(err, qptable.ErrOutdated) {
			continue
		}
		if err != nil {
			return err
		}

		var call *qptable.Call
		d.update(func(t *qptable.Table) { call, err = t.PlanCall(q) })
		if err != nil { // q is still unbound
			continue
		}
		if call == nil {
			return nil
		}
		err = d.makeCall(ctx, call)
		if !errors.Is(err, qptable.ErrOutdated) {
			return err
		}
	}

	if errors.Is(err, qptable.Unmatched) {
		d.update(func(t *qptable.Table) { t.RecordTried(p) })
	}
	return err
}

// recordUnreachable keeps the cause for the listings to come, and returns it. A QP that has just gone is not unreachable.
func (d *Device) recordUnreachable(target qptable.Target, cause core.Unreachable) error {
	if err := d.checkSettable(target.QP); err != nil {
		return err
	}
	d.update(func(t *qptable.Table) {
		if cause == qptable.Unmatched {
			t.RecordUnmatched(target.QP)
		} else {
			t.RecordUnreachable(target.Process, cause)
		}
	})
	return cause
}

// repairLimits puts right the limits that look-alikes have left wrong.
func (d *Device) repairLimits(ctx context.Context) {
	none := noLimit(d.Describe())
	traits := d.traits()
	repairs := ask(d, func(t *qptable.Table) map[*qptable.Process][]*qptable.QP { return t.Repairs(traits) })
	for p, qps := range repairs {
		reserved := d.tryReserve(p)
		if !reserved { // a call is under way, and the next listing sees what it leaves
			continue
		}
		for _, q := range qps {
			repair := ask(d, func(t *qptable.Table) *qptable.Repair { return t.BeginRepair(q, none) })
			if repair == nil {
				continue
			}
			outcome := d.applyWanted(ctx, p, q)
			d.update(func(t *qptable.Table) { t.EndRepair(repair, outcome) })
		}
		d.release(p)
	}
}

// noLimit is what lifts a limit on a device.
func noLimit(device rdma.Device) rdma.Limit {
	if pacing := device.Capabilities.RateLimit; pacing != nil && rules.TraitsOf(device.Driver).LiftsToMax {
		return rdma.Limit{RateKbps: uint32(pacing.MaxKbps)}
	}
	return rdma.Limit{}
}
