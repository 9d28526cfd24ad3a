package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"time"

	"qpacer/agent/core"
	"qpacer/host/kernel"
	"qpacer/host/owner"
	"qpacer/inventory"
	"qpacer/rdma"
	"qpacer/rules"
)

// qp is what is known of one QP, from its first listing to its last.
type qp struct {
	// QP is its last listing.
	kernel.QP
	// number and birth never change, so they can be read without the lock.
	number uint32
	birth  uint64
	// process holds its file. It is nil for the kernel's QPs, and for an orphan: one whose holder is not known.
	process *process
	odometer

	// binding is nil until its handle is known. unmatchedAt is when that last could not be found out, or zero.
	binding     *binding
	unmatchedAt time.Time
	// triedAt is when that last failed along with another QP's, so that it need not be tried again at once.
	triedAt time.Time
	// wanted is the limit that was last asked for, and held is the one that was set. They differ only for
	// twins. Either is nil if there is none, or it is not known.
	wanted, held *rdma.Limit
	// toldKbps is the rate that it showed when SetLimit last answered core.ErrNewReadBack.
	toldKbps uint32
	// astray is set while mend cannot give it its limit.
	astray bool
}

// sameQP reports whether two readings of a number are of one QP on one connection.
func sameQP(a, b kernel.QP) bool { return a.Type == b.Type && a.PD == b.PD && a.Peer == b.Peer }

// birth is all that sameQP compares, so an agent that restarts comes to the same value. The kernel keeps
// no more than this: a QP that is replaced by its very like shows in the read-back, or has its limit set
// again at the next interval.
func (d *Device) birth(listed kernel.QP) uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, d.host.boot, d.link.Index, listed.Type, listed.PD, listed.Peer)
	return hash.Sum64()
}

// BirthWith returns the birth that a QP will have once it is connected to a peer, or 0 if the QP is not known.
func (d *Device) BirthWith(qpn, peer uint32) uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	q := d.qps[qpn]
	if q == nil {
		return 0
	}
	connected := q.QP
	connected.Peer = peer
	return d.birth(connected)
}

// listed is what polls compare with: how things stood at the last listing.
type listed struct {
	began, ended   time.Time
	census         kernel.Census
	shapersChanged time.Time
	// changed is set if it found a QP new, gone or in another state.
	changed bool
	// portPackets is the ports' count at its start, and portPace their packets a second before that.
	portPackets, portPace float64
}

// QPs appends the device's QPs to into, in any order.
func (d *Device) QPs(ctx context.Context, into []core.QP) ([]core.QP, error) {
	if err := d.list(); err != nil {
		return into, err
	}
	d.matchAgain()
	d.mend(ctx)
	driver, paces, first := d.Describe().Driver, d.paces(), len(into)
	d.mu.Lock()
	d.unreported = false
	for _, q := range d.qps {
		into = append(into, core.QP{QP: q.describe(driver, paces), Birth: q.birth})
	}
	d.mu.Unlock()
	if rules.TraitsOf(driver).ReadsBack && (paces || len(into) > first) {
		into = into[:first+len(d.readAllBack(into[first:], paces))]
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.last.ended = time.Now()
	return into, nil
}

const noReadBack = "cannot read QPs' rate limits from debugfs"

// readAllBack adds the read-backs, and leaves out the QPs that have been destroyed since they were listed.
// Without its read-back no limit on a QP could be confirmed, so none is set.
func (d *Device) readAllBack(qps []core.QP, paces bool) []core.QP {
	problem := d.shapers.check()
	kept, mounted := qps[:0], problem == nil
	for _, found := range qps {
		var err error
		if mounted {
			found.ReadBack, err = d.readBack(found.QPN)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			problem = cmp.Or(problem, err)
		} else if _, err := d.link.QP(kernel.QP{QPN: found.QPN}); errors.Is(err, syscall.ENOENT) && !found.Kernel {
			continue
		}
		if paces && !found.Kernel && !found.ReadBack.Readable {
			found.Unreachable = string(unconfirmable)
		}
		kept = append(kept, found)
	}
	d.problems.report(noReadBack, problem)
	return kept
}

func (q *qp) describe(driver rdma.Driver, paces bool) rdma.QP {
	described := rdma.QP{QPN: q.QPN, Class: rdma.Class{Type: inventory.QPType(driver, q.Type), Kernel: q.Module != ""}, State: q.State}
	if q.Peer != 0 {
		described.Peer = &rdma.Peer{QPN: q.Peer}
	}
	cause := noHolder
	if q.process != nil {
		described.Labels, described.Owner, cause = q.process.labels, q.process.name, q.process.unreachable
	}
	switch {
	case described.Kernel:
		described.Comm = inventory.Printable(q.Module)
	case !paces:
	case cause != "":
		described.Unreachable = string(cause)
	case q.astray:
		described.Unreachable = string(astray)
	case !q.unmatchedAt.IsZero():
		described.Unreachable = string(unmatched)
	}
	return described
}

// ReadBack reads a QP's shaper, where the driver shows it.
func (d *Device) ReadBack(key core.Key) core.ReadBack {
	shown, _ := d.readBack(key.QPN) // a listing logs why not
	return shown
}

// readBack shows a twin as having the limit that was asked for it, or none, where it shares another's.
// That one would be taken for its application's.
func (d *Device) readBack(qpn uint32) (core.ReadBack, error) {
	state, err := d.shapers.read(qpn)
	d.mu.Lock()
	defer d.mu.Unlock()
	q := d.qps[qpn]
	if q == nil {
		return core.ReadBack{ShaperState: state, Readable: err == nil}, err
	}
	switch {
	case q.wanted == nil && (q.held != nil && state.RateKbps == q.held.RateKbps || q.binding != nil && state.RateKbps == q.binding.sending.Load()):
		state = rdma.ShaperState{}
	case q.wanted != nil && q.held != nil && state.RateKbps == q.held.RateKbps:
		state.RateKbps = q.wanted.RateKbps
	}
	// The driver goes on showing a limit that a RESET has freed, so it counts only while the owner is known to have
	// left the QP alone since the agent set it.
	watched := q.binding != nil && q.binding.served != nil
	return core.ReadBack{ShaperState: state, Readable: err == nil, Doubtful: d.host.config.Enforce && state.Allocated && !watched}, err
}

// list brings d.qps up to date.
func (d *Device) list() error {
	d.listing.Lock()
	defer d.listing.Unlock()
	now := listed{began: time.Now(), portPackets: d.portPackets(), shapersChanged: d.shapers.changedAt()}
	found, err := d.readQPs(&now.census)
	if err != nil {
		return err
	}
	owners, traits := d.findOwners(found), rules.TraitsOf(d.Describe().Driver)

	d.mu.Lock()
	for _, reading := range found {
		now.changed = d.record(reading, traits, owners[reading.QPN], now.began) || now.changed
	}
	present := map[owner.Process]*process{}
	for qpn, q := range d.qps {
		if _, listed := found[qpn]; !listed {
			q.binding.dissolve()
			d.end(q)
			delete(d.qps, qpn)
			now.changed = true
		} else if q.process != nil {
			present[q.process.Process] = q.process
		}
	}
	d.processes, d.unreported = maps.Clone(present), d.unreported || now.changed
	d.mu.Unlock()

	for _, p := range present {
		d.refresh(p)
	}
	d.estimate()
	d.adoptOrphans(now.changed)
	d.mu.Lock()
	defer d.mu.Unlock()
	now.ended = time.Now()
	now.portPace = (now.portPackets - d.last.portPackets) / now.began.Sub(d.last.began).Seconds()
	d.last = now
	return nil
}

// record takes in a reading, and reports whether its QP is new or in a new state. The caller holds d.listing and d.mu.
func (d *Device) record(reading kernel.QP, traits *rules.Traits, p *process, at time.Time) (changed bool) {
	q := d.qps[reading.QPN]
	if q != nil && (!sameQP(q.QP, reading) || q.process != p || reading.State.Precedes(q.State)) {
		q.binding.dissolve()
	}
	if q == nil || !sameQP(q.QP, reading) {
		if q != nil {
			d.end(q)
		}
		q = &qp{number: reading.QPN, birth: d.birth(reading)}
		d.qps[reading.QPN] = q
		if !at.Equal(d.newestAt) || reading.QPN > d.newest.QPN {
			d.newest, d.newestAt = reading, at
		}
	}
	changed = q.State != reading.State
	if traits.Releases(reading.State) {
		q.wanted, q.held = nil, nil
	}
	q.QP, q.process = reading, p
	d.count(q, reading.Reading, at)
	return changed
}

// Find reads one QP now, as a listing would give it. It fails with core.ErrGone if no QP that has left RESET has the number.
func (d *Device) Find(qpn uint32) (core.QP, error) {
	if d.link == nil {
		return core.QP{}, core.ErrGone
	}
	described, paces := d.Describe(), d.paces()
	d.listing.Lock()
	defer d.listing.Unlock()
	for port := range d.dir.ports() {
		at := time.Now()
		reading, err := d.link.QP(kernel.QP{QPN: qpn, Port: port})
		if errors.Is(err, syscall.ENOENT) {
			continue
		} else if err != nil {
			return core.QP{}, fmt.Errorf("read the QP by netlink: %w", err)
		}
		p := d.findOwners(map[uint32]kernel.QP{qpn: reading})[qpn]
		d.mu.Lock()
		d.unreported = d.record(reading, rules.TraitsOf(described.Driver), p, at) || d.unreported
		found := core.QP{QP: d.qps[qpn].describe(described.Driver, paces), Birth: d.qps[qpn].birth}
		d.mu.Unlock()
		if !rules.TraitsOf(described.Driver).ReadsBack {
			return found, nil
		}
		if kept := d.readAllBack([]core.QP{found}, paces); len(kept) == 1 {
			return kept[0], nil
		}
	}
	return core.QP{}, core.ErrGone
}

// count feeds a QP's odometer. The caller holds d.mu.
func (d *Device) count(q *qp, reading kernel.Reading, at time.Time) {
	if q.read(reading, at) {
		d.counted[q.Type] = true
	}
}

func (d *Device) portPackets() float64 {
	return d.dir.total(sentPackets) + d.dir.total(receivedPackets)
}

// readQPs takes the census first, so that a change during the listing shows in the next one.
func (d *Device) readQPs(census *kernel.Census) (_ map[uint32]kernel.QP, err error) {
	if d.link == nil {
		if _, err = kernel.Devices(d.host.config.Calls); err == nil {
			err = errors.New("it is not in this network namespace")
		}
		return nil, fmt.Errorf("RDMA netlink does not know the device: %w", err)
	}
	if *census, err = d.link.Census(); err != nil {
		return nil, fmt.Errorf("count the device's objects: %w", err)
	}
	all, err := d.link.QPs()
	if err != nil {
		return nil, fmt.Errorf("list by netlink: %w", err)
	}
	found := make(map[uint32]kernel.QP, len(all))
	for _, reading := range slices.Backward(all) { // each port has a management QP of one number: keep the first
		found[reading.QPN] = reading
	}

	// A listing skips a live QP for each that is destroyed under it. Taking that one for gone would
	// forget a limit that it still has.
	var missing []kernel.QP
	d.mu.Lock()
	for qpn, q := range d.qps {
		if _, ok := found[qpn]; !ok {
			missing = append(missing, q.QP)
		}
	}
	d.mu.Unlock()
	for _, last := range missing {
		if reading, err := d.link.QP(last); err == nil {
			found[last.QPN] = reading
		} else if !errors.Is(err, syscall.ENOENT) {
			return nil, fmt.Errorf("read a QP by netlink: %w", err)
		}
	}
	return found, nil
}

// reread asks the kernel about one QP, and fails with core.ErrGone if it is no longer there.
func (d *Device) reread(q *qp) (kernel.QP, error) {
	d.mu.Lock()
	last := q.QP
	d.mu.Unlock()
	at := time.Now()
	reading, err := d.link.QP(last)
	if errors.Is(err, syscall.ENOENT) || err == nil && !sameQP(last, reading) {
		return reading, core.ErrGone
	} else if err != nil {
		return reading, fmt.Errorf("read the QP by netlink: %w", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.count(q, reading.Reading, at)
	return reading, nil
}
