package pacer

import (
	"context"
	"errors"
	"slices"
	"time"

	"qpacer/agent/core"
	"qpacer/rdma"
)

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

	// A listed QP whose claim has ended may have been destroyed during the listing. Left in, it would look to the agent
	// like a QP without the pacer. But a process could hide a QP by ending its claim, so the kernel is asked.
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
