package devicesim

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"qpacer/rdma"
)

// Fabric is the network between devices. It never fills up: only the devices' links do.
type Fabric struct {
	// recent may lag a little behind clock, and is cheaper.
	clock, recent Clock
	// mu is held by whoever holds more than one segment's lock, and to move a device between segments.
	mu sync.Mutex
}

// NewFabric returns a fabric whose traffic flows by a clock, or with nil in real time.
func NewFabric(clock Clock) *Fabric {
	if clock != nil {
		return &Fabric{clock: clock, recent: clock}
	}
	wall := &wallClock{start: time.Now()}
	return &Fabric{clock: wall.now, recent: wall.recent}
}

// Endpoint names a QP.
type Endpoint struct {
	Device *Device
	QPN    uint32
}

// ErrPeerTaken is Connect's error for a QP that is connected to a third one.
var ErrPeerTaken = errors.New("choose another, or set its peer to null first")

// Connect makes two QPs of one type each other's peer. If a had another, that one is left with none.
// The error is rdma.ENOENT if a does not exist.
func (f *Fabric) Connect(a, b Endpoint) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := join(a.Device.segment.Load(), b.Device.segment.Load())
	defer s.mu.Unlock()
	from := a.Device.qps.find(a.QPN)
	to := b.Device.qps.find(b.QPN)
	switch {
	case from == nil:
		return rdma.ENOENT
	case to == nil:
		return fmt.Errorf("%s has no QP %d: choose one of its QPs", b.Device, b.QPN)
	case from == to:
		return errors.New("a QP cannot be its own peer: choose another")
	case from.Type != to.Type:
		return fmt.Errorf("QP %d of %s is %s: choose one of type %s", b.QPN, b.Device, to.Type, from.Type)
	case to.peer != nil && to.peer != from:
		return fmt.Errorf("QP %d of %s has a peer already: %w", b.QPN, b.Device, ErrPeerTaken)
	}

	s.sync()
	s.disconnect(from)
	s.disconnect(to)
	from.peer = to
	to.peer = from
	return nil
}

// join moves the smaller segment's devices into the larger segment, and returns that one locked.
func join(a, b *segment) *segment {
	a.mu.Lock()
	if a == b {
		return a
	}
	b.mu.Lock()
	if len(a.devices) < len(b.devices) {
		b.absorb(a)
		a.mu.Unlock()
		return b
	}
	a.absorb(b)
	b.mu.Unlock()
	return a
}

// disconnect brings a QP up to date and parts it from its peer, if it has one.
func (s *segment) disconnect(q *qp) {
	q.advance(s.now)
	q.halt()
	if q.peer != nil {
		q.peer.peer = nil
		q.peer = nil
	}
	s.changed()
}

// Snapshot lists up to limit QPs that match, from the devices in order, starting above QP afterQPN
// of the first. It keeps every device that it has visited locked until it is done, so there was a
// moment at which all the states and limits that it returns held together.
func (f *Fabric) Snapshot(devices []*Device, afterQPN uint32, limit int, match func(rdma.LabelSet) bool) []QP {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := map[*segment]bool{}
	defer func() {
		for s := range held {
			s.mu.Unlock()
		}
	}()

	views := []QP{}
	for _, device := range devices {
		s := device.segment.Load()
		if !held[s] {
			s.mu.Lock()
			held[s] = true
			s.sync()
		}
		for _, q := range device.qps.after(afterQPN) {
			if len(views) == limit {
				return views
			}
			if match(q.Labels) {
				views = append(views, q.view(s.now))
			}
		}
		afterQPN = 0
	}
	return views
}
