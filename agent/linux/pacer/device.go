package pacer

import (
	"context"
	"slices"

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
	claims map[uint32]*claim // by QPN
	// ended has the last counts of the QPs that have gone since the last call of Ended.
	ended   []core.Ended
	buckets map[bucketName]*bucket
	// unconfirmed counts the unconfirmed claims, and unconfirmedOf counts them by user.
	unconfirmed   int
	unconfirmedOf map[string]int
	// spares is how many spare numbers have been tried. An unconfirmed QP gets one if its own number is in use.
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

// Bytes puts the libraries' exact counts in place of the kernel's estimates, and adds those that have no estimate.
func (d *device) Bytes(into []rdma.QPBytes) []rdma.QPBytes {
	first := len(into)
	into = d.Device.Bytes(into)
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
	estimates = slices.DeleteFunc(estimates, func(end core.Ended) bool { return counted[end.Key] })
	return append(ended, estimates...)
}

// Reach returns the setter for one process's QPs.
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
