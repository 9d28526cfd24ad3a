package linux

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/qptable"
	"qpacer/internal/inventory"
	"qpacer/rdma"
)

// QPs appends the device's QPs to into, in any order.
func (d *Device) QPs(ctx context.Context, into []core.QP) ([]core.QP, error) {
	if err := d.list(); err != nil {
		return into, err
	}
	d.reviewBindings()
	d.repairLimits(ctx)

	enforces := d.enforces()
	first := len(into)
	d.update(func(t *qptable.Table) { into = t.Report(into, enforces) })
	kept := d.complete(into[first:], enforces)
	d.update((*qptable.Table).EndReport)
	return into[:first+len(kept)], nil
}

// complete gives the table's descriptions the names that users see, and their read-backs. It works in place, and leaves
// out the QPs that turn out to have been destroyed.
func (d *Device) complete(qps []core.QP, enforces bool) []core.QP {
	driver := d.Describe().Driver
	for i := range qps {
		nameForUsers(&qps[i].QP, driver)
	}
	// Where the agent enforces, a missing debugfs is logged even before there is a QP.
	if d.traits().ReadsBack && (enforces || len(qps) > 0) {
		return d.readAllBack(qps, enforces)
	}
	return qps
}

func nameForUsers(qp *rdma.QP, driver rdma.Driver) {
	qp.Type = inventory.QPType(driver, qp.Type)
	if qp.Kernel {
		qp.Comm = inventory.Printable(qp.Comm)
	}
}

// list brings the table up to date.
func (d *Device) list() error {
	if d.unlisted {
		return nil
	}
	d.listing.Lock()
	defer d.listing.Unlock()

	listing, err := d.readListing()
	if err != nil {
		return err
	}
	d.problems.report("cannot read every QP", firstFailure(listing))

	owners := d.findOwners(listing.Found)
	traits := d.traits()
	stale := ask(d, func(t *qptable.Table) []*qptable.Process { return t.RecordListing(listing, owners, traits) })
	for _, p := range stale {
		d.rereadProcess(p)
	}

	d.sizePackets()
	d.adoptOrphans(listing)
	d.update(func(t *qptable.Table) { t.EndListing(listing) })
	return nil
}

// readListing reads every QP by netlink. The caller holds d.listing.
func (d *Device) readListing() (*qptable.Listing, error) {
	if d.link == nil {
		return nil, d.whyNoLink()
	}
	listing := &qptable.Listing{Began: time.Now(), ShapersChanged: d.shapers.changedAt(), Failed: map[uint32]error{}}
	census, err := d.link.Census()
	if err != nil {
		return nil, fmt.Errorf("count the device's objects: %w", err)
	}
	listing.Census = census

	all, err := d.dump()
	listing.Found = make(map[uint32]kernel.QP, len(all))
	if err != nil {
		d.salvage(listing)
		if len(listing.Found) == 0 {
			return nil, fmt.Errorf("list by netlink: %w", err)
		}
		return listing, nil
	}
	for _, reading := range slices.Backward(all) { // each port has a management QP of the same number: keep the first
		listing.Found[reading.QPN] = reading
	}
	d.addSkipped(listing)
	return listing, nil
}

func (d *Device) whyNoLink() error {
	_, err := kernel.Devices(d.host.config.Calls)
	if err == nil {
		err = errors.New("it is not in this network namespace")
	}
	return fmt.Errorf("RDMA netlink does not know the device: %w", err)
}

// addSkipped reads each known QP that the kernel has not listed. The kernel skips a live QP for each that is destroyed
// during the listing, and to take that QP for gone would forget a limit that it still has.
func (d *Device) addSkipped(listing *qptable.Listing) {
	for _, last := range d.missingFrom(listing) {
		reading, err := d.link.QP(last)
		if err == nil {
			listing.Found[last.QPN] = reading
		} else if !errors.Is(err, syscall.ENOENT) {
			listing.Failed[last.QPN] = err
		}
	}
}

func (d *Device) missingFrom(listing *qptable.Listing) []kernel.QP {
	return ask(d, func(t *qptable.Table) []kernel.QP { return t.KnownBut(listing.Found) })
}

// Find reads one QP now, as a listing would give it, and waits for no listing. It fails with core.ErrGone if no QP that has
// left RESET has the number, or if the kernel must not be asked.
func (d *Device) Find(qpn uint32) (core.QP, error) {
	if d.link == nil || d.unlisted {
		return core.QP{}, core.ErrGone
	}
	traits := d.traits()
	enforces := d.enforces()
	for port := range d.dir.ports() {
		at := time.Now()
		reading, err := d.link.QP(kernel.QP{QPN: qpn, Port: port})
		if errors.Is(err, syscall.ENOENT) {
			continue
		}
		if err != nil {
			return core.QP{}, fmt.Errorf("read the QP by netlink: %w", err)
		}

		owners := d.findOwners(map[uint32]kernel.QP{qpn: reading})
		found := ask(d, func(t *qptable.Table) core.QP {
			q := t.RecordFound(qptable.Sample{QP: reading, At: at}, owners[qpn], traits)
			return t.Describe(q, enforces)
		})
		kept := d.complete([]core.QP{found}, enforces)
		if len(kept) == 1 {
			return kept[0], nil
		}
	}
	return core.QP{}, core.ErrGone
}

// BirthWith returns the birth that a QP will have once it is connected to a peer, or 0 if the QP is not known.
func (d *Device) BirthWith(qpn, peer uint32) uint64 {
	return ask(d, func(t *qptable.Table) uint64 { return t.BirthWith(qpn, peer) })
}

// reread asks the kernel about one QP, and fails with core.ErrGone if the QP is no longer there.
func (d *Device) reread(q *qptable.QP) (kernel.QP, error) {
	last := d.lastListed(q)
	reading, err := d.link.QP(last.QP)
	switch {
	case errors.Is(err, syscall.ENOENT):
		return kernel.QP{}, core.ErrGone
	case err != nil:
		return kernel.QP{}, fmt.Errorf("read the QP by netlink: %w", err)
	case !qptable.SameQP(last.QP, reading):
		return kernel.QP{}, core.ErrGone
	}
	d.update(func(t *qptable.Table) { t.CountPackets(q, qptable.Sample{QP: reading, At: last.At}) })
	return reading, nil
}

func (d *Device) lastListed(q *qptable.QP) qptable.Sample {
	return ask(d, func(t *qptable.Table) qptable.Sample { return t.LastListed(q) })
}
