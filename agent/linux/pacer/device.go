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
	// Packets returns how many packets a QP had sent at its last reading, by its sequence numbers.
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
	// unconfirmed counts the unconfirmed claims, and unconfirmedOf counts them by user.
	unconfirmed   int
	unconfirmedOf map[string]int
	// spares is how many spare numbers have been tried.
	spares uint32
}

// Wrap takes all of the host's devices, each time that they have been found, and returns them for the agent.
func (s *Server) Wrap(found []Device) []agent.Device {
	names := make([]string, len(found))
	for i, inner := range found {
		names[i] = inner.Describe().Name
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	wrapped := make([]agent.Device, len(found))
	devices := make(map[string]*device, len(found))
	added := false
	for i, inner := range found {
		d := s.devices[names[i]]
		if d == nil || d.Device != inner {
			d = s.newDevice(inner, names[i])
			added = true
		}
		wrapped[i] = d
		devices[d.name] = d
	}

	for name, d := range s.devices {
		if devices[name] != d {
			d.dropClaims()
		}
	}
	if added {
		s.restartWaitingClients()
	}
	s.devices = devices
	return wrapped
}

func (s *Server) newDevice(inner Device, name string) *device {
	return &device{
		Device:        inner,
		server:        s,
		name:          name,
		claims:        map[uint32]*claim{},
		buckets:       map[bucketName]*bucket{},
		unconfirmedOf: map[string]int{},
	}
}

// dropClaims is for a device that has gone. Its processes report their QPs again if a device is added.
func (d *device) dropClaims() {
	for _, c := range d.claims {
		c.client.awaitsDevice = true
		c.drop()
	}
}

// restartWaitingClients hangs up on each library that awaits a device, which then connects and reports all of its QPs again.
func (s *Server) restartWaitingClients() {
	for _, clients := range s.clients {
		for _, p := range clients {
			if p.awaitsDevice {
				p.hangUp()
			}
		}
	}
}

// QPs is the kernel's listing, with what the libraries say of their QPs.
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
		if c == nil || !c.unconfirmed || !c.lives() {
			return false
		}
		return c.reconcile(&qp)
	})
	disowned = d.describeAll(qps, &described, began)
	return d.addUnconfirmed(qps, &described), disowned
}

// describeAll marks the QPs of a listing that are under the pacer, and ends the confirmed claims that no longer hold.
// It returns those claims' numbers, and needs the lock.
func (d *device) describeAll(qps []core.QP, described *rdma.Device, began time.Time) (disowned map[uint32]bool) {
	listed := make(map[*claim]bool, len(d.claims))
	for i := range qps {
		qp := &qps[i]
		c := d.claims[qp.QPN]
		if c == nil || !c.isConfirmedAs(qp) {
			d.describeUnclaimed(qp, described)
			continue
		}

		listed[c] = true
		if qp.State == rdma.Init && c.asked != nil {
			qp.Birth = c.key.Birth // the verb that is under way will give it this birth
		} else if c.confirmedAt.Before(began) {
			c.key = qp.Key()
		}
		c.describe(described, qp)
	}

	disowned = map[uint32]bool{}
	for _, c := range d.claims {
		shouldBeListed := !c.unconfirmed && c.confirmedAt.Before(began)
		if shouldBeListed && !listed[c] {
			disowned[c.key.QPN] = true
			c.end(0)
		}
	}
	return disowned
}

// isConfirmedAs reports whether a claim still stands for the listed QP that has its number.
func (c *claim) isConfirmedAs(qp *core.QP) bool {
	return !c.unconfirmed && c.client.pid == qp.PID && c.slot() != nil
}

// describeUnclaimed is for a listed QP that no library has reported. Its process may be under the pacer all the same.
func (d *device) describeUnclaimed(qp *core.QP, described *rdma.Device) {
	p := d.server.connectedClient(qp.PID)
	switch {
	case p == nil:
	case qp.State == rdma.Reset, qp.State == rdma.Init:
		p.describe(described, qp) // its report is on its way, and until then it cannot send
	default:
		qp.Labels = withLabels(qp.Labels, p.labels)
	}
}

// connectedClient returns a process's open connection, or nil. It needs Server.mu.
func (s *Server) connectedClient(pid uint32) *client {
	for _, p := range s.clients[pid] {
		if p.connected {
			return p
		}
	}
	return nil
}

// Bytes puts the libraries' exact counts in place of the kernel's estimates, and adds those that have no estimate.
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
			continue
		}
		count := rdma.QPBytes{QPN: qpn, Birth: c.key.Birth}
		counted := c.count(&count, sequenced)
		if counted {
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
	if c == nil || c.key != qp || c.client.pid != s.pid {
		return core.ErrGone
	}
	if c.last.Unseen != 0 {
		return core.Unreachable(unseen)
	}
	return c.setLimit(order.Limit, order.Life)
}
