package pacer

import (
	"context"
	"errors"
	"slices"
	"time"

	"qpacer/agent"
	"qpacer/agent/core"
	"qpacer/agent/linux/owner"
	"qpacer/policy"
	"qpacer/rdma"
)

// Device is a device as the kernel shows it.
type Device interface {
	agent.Device
	agent.Witness
	// Find reads one QP now, or fails with core.ErrGone.
	Find(qpn uint32) (core.QP, error)
	// BirthWith returns the birth that a QP will have once it is connected to a peer.
	BirthWith(qpn, peer uint32) uint64
	// Packets returns how many a QP had sent at its last reading, by its sequence numbers.
	Packets(core.Key) (sent uint64, known bool)
	// Owner reads a process.
	Owner(pid uint32) (owner.Owner, error)
}

// device is a Device with what the libraries add to it.
type device struct {
	Device
	server *Server
	name   string
	// Server.mu guards these.
	claims  map[uint32]*claim // by QPN
	ended   []core.Ended
	buckets map[bucketName]*bucket
	// unconfirmed counts such claims, and unconfirmedOf those of each user.
	unconfirmed   int
	unconfirmedOf map[string]int
	// spares is how many spare numbers have been tried.
	spares uint32
}

// Wrap takes all of the host's devices, each time that they have been found, and returns them for the agent.
func (s *Server) Wrap(found []Device) []agent.Device {
	wrapped := make([]agent.Device, len(found))
	devices := make(map[string]*device, len(found))
	for i, inner := range found {
		d := &device{Device: inner, server: s, name: inner.Describe().Name, claims: map[uint32]*claim{}, buckets: map[bucketName]*bucket{}, unconfirmedOf: map[string]int{}}
		wrapped[i] = d
		devices[d.name] = d
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	added := false
	for i := range wrapped {
		d := wrapped[i].(*device)
		if known := s.devices[d.name]; known != nil && known.Device == d.Device {
			wrapped[i] = known
			devices[d.name] = known
		} else {
			added = true
		}
	}
	for name, d := range s.devices {
		for _, c := range d.claims {
			if devices[name] != d {
				c.peer.early = true
				c.drop()
			}
		}
	}
	for _, peers := range s.peers {
		for _, p := range peers {
			if added && p.early {
				p.hangUp()
			}
		}
	}
	s.devices = devices
	return wrapped
}

func (d *device) QPs(ctx context.Context, into []core.QP) ([]core.QP, error) {
	began := time.Now()
	first := len(into)
	into, err := d.Device.QPs(ctx, into)
	if err != nil {
		return into, err
	}
	d.refreshIdentities()
	qps, disowned := d.merge(into[first:], began)

	// The agent may have yet to hear that a QP was destroyed during the listing, and would take it for one without the
	// pacer. A process could hide a QP if its memory were believed, so the kernel is asked.
	qps = slices.DeleteFunc(qps, func(qp core.QP) bool {
		if !disowned[qp.QPN] {
			return false
		}
		_, err := d.Find(qp.QPN)
		return errors.Is(err, core.ErrGone)
	})
	return append(into[:first], qps...), nil
}

// merge adds what the libraries say to a listing. It also returns the numbers of the claims that no longer hold.
func (d *device) merge(qps []core.QP, began time.Time) (merged []core.QP, disowned map[uint32]bool) {
	described := d.Describe()
	d.server.mu.Lock()
	defer d.server.mu.Unlock()
	qps = slices.DeleteFunc(qps, func(qp core.QP) bool {
		c := d.claims[qp.QPN]
		return c != nil && c.unconfirmed && c.lives() && c.reconcile(&qp)
	})
	disowned = d.describeAll(qps, &described, began)
	return d.addUnconfirmed(qps, &described), disowned
}

// describeAll marks the QPs of a listing that are under the pacer, and ends the confirmed claims that no longer hold.
// It returns those claims' numbers, and needs the lock.
func (d *device) describeAll(qps []core.QP, described *rdma.Device, began time.Time) (disowned map[uint32]bool) {
	s := d.server
	listed := make(map[*claim]bool, len(d.claims))
	disowned = map[uint32]bool{}
	for i := range qps {
		qp := &qps[i]
		if c := d.claims[qp.QPN]; c != nil && !c.unconfirmed && c.peer.pid == qp.PID && c.slot() != nil {
			listed[c] = true
			if qp.State == rdma.Init && c.turn != nil {
				qp.Birth = c.key.Birth // it is about to have that one
			} else if c.confirmedAt.Before(began) {
				c.key = qp.Key()
			}
			c.describe(described, qp)
		} else if p := s.connectedPeer(qp.PID); p != nil && (qp.State == rdma.Reset || qp.State == rdma.Init) {
			p.describe(described, qp) // its report is on its way, and until then it cannot send
		} else if p != nil {
			qp.Labels = withLabels(qp.Labels, p.labels)
		}
	}
	for _, c := range d.claims {
		if !c.unconfirmed && !listed[c] && c.confirmedAt.Before(began) {
			disowned[c.key.QPN] = true
			c.end(0)
		}
	}
	return disowned
}

// connectedPeer needs the lock.
func (s *Server) connectedPeer(pid uint32) *peer {
	for _, p := range s.peers[pid] {
		if p.connected {
			return p
		}
	}
	return nil
}

func (d *device) Bytes(ctx context.Context, into []rdma.QPBytes) []rdma.QPBytes {
	first := len(into)
	into = d.Device.Bytes(ctx, into)
	d.server.mu.Lock()
	defer d.server.mu.Unlock()
	if len(d.claims) == 0 {
		return into
	}
	d.readBuckets()
	estimates := make(map[uint32]int, len(into)-first)
	for i := first; i < len(into); i++ {
		estimates[into[i].QPN] = i
	}
	for qpn, c := range d.claims {
		sequenced, _ := d.Packets(c.key)
		if i, estimated := estimates[qpn]; estimated {
			c.count(&into[i], sequenced)
		} else if count := (rdma.QPBytes{QPN: qpn, Birth: c.key.Birth}); c.count(&count, sequenced) {
			into = append(into, count)
		}
	}
	return into
}

// Ended puts the libraries' last counts in place of the kernel's estimates.
func (d *device) Ended() []core.Ended {
	estimates := d.Device.Ended()
	d.server.mu.Lock()
	ended := d.ended
	d.ended = nil
	d.server.mu.Unlock()
	counted := make(map[core.Key]bool, len(ended))
	for _, end := range ended {
		counted[end.Key] = true
	}
	return append(ended, slices.DeleteFunc(estimates, func(end core.Ended) bool { return counted[end.Key] })...)
}

func (d *device) Reach(owner rdma.Owner) agent.Setter {
	return setter{d.Device.Reach(owner), d, owner.PID}
}

// setter gives software limits to the library, and leaves the others to the kernel.
type setter struct {
	agent.Setter
	device *device
	pid    uint32
}

func (s setter) Set(ctx context.Context, qp core.Key, order *core.Order) error {
	if order.Mechanism != policy.Software {
		return s.Setter.Set(ctx, qp, order)
	}
	s.device.server.mu.Lock()
	defer s.device.server.mu.Unlock()
	c := s.device.claims[qp.QPN]
	if c == nil || c.key != qp || c.peer.pid != s.pid {
		return core.ErrGone
	}
	if c.last.Unseen != 0 {
		return core.Unreachable(unseen)
	}
	return c.setLimit(order.Limit, order.Life)
}
