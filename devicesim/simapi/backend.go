package simapi

import (
	"context"
	"errors"
	"time"

	"qpacer/agent"
	"qpacer/agent/core"
	"qpacer/devicesim"
	"qpacer/policy"
	"qpacer/rdma"
)

// backEnd is a simulated device as its host's agent meets it.
type backEnd struct{ *devicesim.Device }

var _ agent.Sharer = backEnd{}

// asCoreQP converts a listed QP for the agent.
func asCoreQP(listed devicesim.Listed) core.QP {
	return core.QP{QP: listed.QP, Birth: listed.Birth, ReadBack: core.ReadBack{ShaperState: listed.Shaper, Readable: listed.Readable}}
}

func (b backEnd) QPs(_ context.Context, into []core.QP) ([]core.QP, error) {
	for listed := range b.List {
		into = append(into, asCoreQP(listed))
	}
	return into, nil
}

func (b backEnd) Bytes(into []rdma.QPBytes) []rdma.QPBytes {
	return b.Device.Bytes(into)
}

func (b backEnd) Ended() (ended []core.Ended) {
	for _, last := range b.TakeEnded() {
		ended = append(ended, core.Ended{Key: core.Key{QPN: last.QPN, Birth: last.Birth}, Tx: last.Usage()})
	}
	return ended
}

func (b backEnd) Counters(_ context.Context, like rdma.CounterNames) (rdma.Reading, int64) {
	return b.Reading(like)
}

func (b backEnd) ReadBack(qp core.Key) core.ReadBack {
	shaper, readable := b.Shaper(qp.QPN)
	return core.ReadBack{ShaperState: shaper, Readable: readable}
}

func (b backEnd) Reach(owner rdma.Owner) agent.Setter { return setter{b.Device, b.Stopped(owner.Comm)} }

// Share ignores the order's lifetime. That is for an agent that dies, and a simulated agent is always restarted.
func (b backEnd) Share(qp core.Key, sharing rdma.Sharing, _ time.Duration) error {
	if err := b.Device.Share(qp.QPN, qp.Birth, sharing); err != nil {
		return core.ErrGone
	}
	return nil
}

// setter sets limits on the QPs of one process. A hardware limit waits while that process is stopped.
type setter struct {
	device *devicesim.Device
	// resumed is nil if the process was running when it was reached.
	resumed <-chan struct{}
}

func (s setter) Set(ctx context.Context, qp core.Key, order *core.Order) error {
	set := s.device.SetLimitOf
	if order.Mechanism == policy.Software {
		set = s.device.SetPacerLimit // it goes into shared memory, even while the owner is stopped
	} else if s.resumed != nil {
		select {
		case <-s.resumed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	err := set(qp.QPN, qp.Birth, order.Limit)
	if err != nil && errors.Is(err, rdma.ENOENT) {
		return core.ErrGone
	}
	return err
}

func (setter) Close() {}
