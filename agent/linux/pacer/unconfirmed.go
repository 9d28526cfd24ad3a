package pacer

import (
	"fmt"
	"hash/fnv"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux"
	"qpacer/agent/linux/kernel"
	"qpacer/internal/inventory"
	"qpacer/rdma"
)

// The kernel cannot confirm a QP that was made with DEVX, one whose query fails, or any QP where it must not be asked.
// Such a QP is reported as its library describes it, with the owner that the kernel gives for the connection.
//
// So a process can make up QPs of its own, as it could make real ones. It cannot touch another's: a QP whose number is in
// use gets a spare one, and a QP that the kernel confirms always has its own.

const (
	// devx is why a QP cannot be limited.
	devx = "it was made with mlx5's DEVX, which goes round both the kernel and the pacer"

	// These bound the unconfirmed QPs on a device. A report to the server has room for twice maxUnconfirmed.
	maxUnconfirmedOfUser = slots
	maxUnconfirmed       = 1 << 18
	// Spare numbers run down from here. Devices give theirs out from the bottom.
	highestNumber = 1<<24 - 1
	// rereadOwner is how long what is known of a process is kept, as it can be renamed or moved to another cgroup.
	rereadOwner = 5 * time.Second
)

// identity is what the kernel says of a client's process.
type identity struct {
	rdma.Owner
	labels rdma.LabelSet
	// start is when the process started, which tells it from an earlier one with its PID.
	start  uint64
	readAt time.Time
}

// identifyProcess brings p.identity up to date.
func (p *client) identifyProcess(d *device) error {
	p.server.mu.Lock()
	fresh := time.Since(p.identity.readAt) < rereadOwner
	p.server.mu.Unlock()
	if fresh {
		return nil
	}
	found, err := d.Owner(p.pid)
	if err != nil {
		return fmt.Errorf("read its process: %w", err)
	}
	if found.Exited { // it has left its cgroups
		return fmt.Errorf("process %d has exited", p.pid)
	}

	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	p.identity = identity{
		Owner:  rdma.Owner{PID: p.pid, Comm: inventory.Printable(found.Comm)},
		labels: found.Labels.Set(),
		start:  found.Start,
		readAt: time.Now(),
	}
	return nil
}

// claimUnconfirmed is confirm, for a QP that the kernel cannot speak of. inUse says that the kernel has another QP of that number.
// It returns nil if there are too many such QPs.
func (p *client) claimUnconfirmed(d *device, r *report, inUse bool) (*claim, error) {
	if err := p.identifyProcess(d); err != nil {
		return nil, err
	}
	described := d.Describe()

	c, reported, err := p.recordUnconfirmed(d, r, inUse, &described)
	if err != nil {
		return nil, err
	}
	if c == nil {
		p.server.complain("ignoring a QP, as too many cannot be confirmed", "pid", p.pid, "uid", p.uid, "device", d.name)
		return nil, nil
	}
	if a := p.server.attachedAgent(); a != nil {
		a.Seen(d.name, reported)
	}
	return c, nil
}

// recordUnconfirmed ties a report's slot to an unconfirmed claim, and returns that with the QP as the agent is to see it.
// The claim is nil if there is no room for it.
func (p *client) recordUnconfirmed(d *device, r *report, inUse bool, described *rdma.Device) (*claim, core.QP, error) {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	if err := p.ctx.Err(); err != nil {
		return nil, core.QP{}, err
	}

	c := p.claims[r.Slot]
	if c == nil {
		c = p.newUnconfirmed(d, r, inUse)
	}
	if c == nil {
		return nil, core.QP{}, nil
	}
	c.setUnconfirmed(true)
	c.confirmedAt = time.Now()
	return c, c.asReported(described), nil
}

// The rest of this file needs Server.mu, unless it says otherwise.

// newUnconfirmed returns nil if the device, or the process's user, has too many unconfirmed QPs.
func (p *client) newUnconfirmed(d *device, r *report, inUse bool) *claim {
	if d.unconfirmed >= maxUnconfirmed || d.unconfirmedOf[p.conn.user] >= maxUnconfirmedOfUser {
		return nil
	}
	number := r.QPN
	holder := d.claims[number]
	isClaimed := holder != nil && holder.lives() && !holder.isAgain(p, r)
	if inUse || isClaimed || number > highestNumber {
		number = d.spareNumber()
	}
	c := newClaim(p, d, r, number)

	// The birth is a hash, so that an agent that restarts gives the QP the same one.
	birth := fnv.New64a()
	fmt.Fprint(birth, p.pid, p.identity.start, r.Birth)
	c.key.Birth = birth.Sum64()
	return c
}

// spareNumber returns a QP number that no claim has.
func (d *device) spareNumber() uint32 {
	for {
		number := highestNumber - d.spares%(2*maxUnconfirmed)
		d.spares++
		if d.claims[number] == nil {
			return number
		}
	}
}

// moveAside gives a claim a spare number in place of its own. The agent learns of that from the next listing.
func (c *claim) moveAside() {
	delete(c.device.claims, c.key.QPN)
	c.key.QPN = c.device.spareNumber()
	c.device.claims[c.key.QPN] = c
}

// setUnconfirmed also keeps the device's counts of unconfirmed claims.
func (c *claim) setUnconfirmed(unconfirmed bool) {
	if c.unconfirmed == unconfirmed {
		return
	}
	c.unconfirmed = unconfirmed
	change := -1
	if unconfirmed {
		change = 1
	}
	c.device.unconfirmed += change
	c.device.unconfirmedOf[c.client.conn.user] += change
}

// lives reports whether a QP is still there, by its library. An exit or an exec ends the connection.
func (c *claim) lives() bool { return c.client.connected && c.slot() != nil }

// asReported stands in for the kernel's reading of a QP.
func (c *claim) asReported(device *rdma.Device) core.QP {
	qpType := rdma.UnknownType
	if c.last.Type != 0 { // the verbs number the types as the kernel does
		qpType = kernel.TypeOf(c.last.Type)
	}
	qp := core.QP{Birth: c.key.Birth}
	qp.QPN = c.key.QPN
	qp.Type = inventory.QPType(device.Driver, qpType)
	qp.State = c.last.state()
	qp.Owner = c.client.identity.Owner
	qp.Labels = c.client.identity.labels
	qp.Unreachable = string(linux.Unanswered) // which describe clears if the limit is in software
	if c.remote != 0 {
		qp.Peer = &rdma.Peer{QPN: c.remote}
	}
	c.describe(device, &qp)
	return qp
}

// reconcile weighs an unconfirmed claim against the listed QP that has its number. It reports whether the listed QP
// is the claim's own and cannot be read, so that the claim takes its place in the listing.
func (c *claim) reconcile(listed *core.QP) (standsFor bool) {
	mayBeIt := c.last.DEVX == 0 && c.key.QPN == c.last.QPN
	unanswered := listed.Unreachable == string(linux.Unanswered)
	switch {
	case mayBeIt && unanswered && (listed.PID == c.client.pid || listed.PID == 0):
		return true
	case mayBeIt && listed.PID == c.client.pid:
		c.setUnconfirmed(false)
	default:
		c.moveAside()
	}
	return false
}

// addUnconfirmed appends the live unconfirmed QPs to a listing, and ends the others.
func (d *device) addUnconfirmed(qps []core.QP, described *rdma.Device) []core.QP {
	for _, c := range d.claims {
		switch {
		case !c.unconfirmed:
		case c.lives():
			qps = append(qps, c.asReported(described))
		default:
			// The agent forgets the QP. If its process only has to connect again, it must not keep a limit that nobody knows of.
			_ = c.setLimit(rdma.Limit{}, 0) // fails only if the QP is gone
			c.end(0)
		}
	}
	return qps
}

// refreshIdentities reads again the processes that have unconfirmed QPs. It takes Server.mu itself.
func (d *device) refreshIdentities() {
	clients := map[*client]bool{}
	d.server.mu.Lock()
	for _, c := range d.claims {
		if c.unconfirmed {
			clients[c.client] = true
		}
	}
	d.server.mu.Unlock()
	for p := range clients {
		_ = p.identifyProcess(d) // one that has gone keeps what it had, until its connection ends
	}
}
