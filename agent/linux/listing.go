package linux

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
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/owner"
	"qpacer/internal/inventory"
	"qpacer/internal/rules"
	"qpacer/rdma"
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
	// unanswered is set while the driver fails its query.
	unanswered bool
	// recordedAt is no later than its last reading, and foundAt is when Find last recorded one. By these, a listing and
	// a Find that overlap do not undo each other's news.
	recordedAt, foundAt time.Time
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
}

// QPs appends the device's QPs to into, in any order.
func (d *Device) QPs(ctx context.Context, into []core.QP) ([]core.QP, error) {
	if err := d.list(); err != nil {
		return into, err
	}
	d.matchAgain()
	d.mend(ctx)
	driver := d.Describe().Driver
	paces := d.paces()
	first := len(into)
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
	kept := qps[:0]
	mounted := problem == nil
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
		described.Labels = q.process.labels
		described.Owner = q.process.name
		cause = q.process.unreachable
	}
	switch {
	case described.Kernel:
		described.Comm = inventory.Printable(q.Module)
	case q.unanswered:
		described.Unreachable = string(Unanswered)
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
	if d.unlisted {
		return nil
	}
	d.listing.Lock()
	defer d.listing.Unlock()
	now := listed{began: time.Now(), shapersChanged: d.shapers.changedAt()}
	read, err := d.readQPs(&now.census)
	if err != nil {
		return err
	}
	d.problems.report(someUnanswered, read.problem())
	owners := d.findOwners(read.found)
	traits := rules.TraitsOf(d.Describe().Driver)

	d.mu.Lock()
	now.changed = d.recordAll(read, traits, owners, now.began)
	present := map[owner.Process]*process{}
	for _, q := range d.qps {
		if q.process != nil {
			present[q.process.Process] = q.process
		}
	}
	d.processes = maps.Clone(present)
	d.unreported = d.unreported || now.changed
	d.mu.Unlock()

	for _, p := range present {
		d.refresh(p)
	}
	d.estimate()
	d.adoptOrphans(now.changed)
	d.mu.Lock()
	defer d.mu.Unlock()
	now.ended = time.Now()
	d.last = now
	d.surge.listed()
	return nil
}

// recordAll takes in a listing, and reports whether another should follow soon. The caller holds d.mu.
func (d *Device) recordAll(read readings, traits *rules.Traits, owners map[uint32]*process, began time.Time) (changed bool) {
	foundSince := func(qpn uint32) bool {
		q := d.qps[qpn]
		return q != nil && q.foundAt.After(began)
	}
	for qpn, reading := range read.found {
		if !foundSince(qpn) && d.record(reading, traits, owners[qpn], began) {
			changed = true
		}
	}
	for qpn := range read.failed {
		if !foundSince(qpn) && d.recordFailure(qpn) {
			changed = true
		}
	}
	for qpn, q := range d.qps {
		_, found := read.found[qpn]
		if found || read.failed[qpn] != nil || foundSince(qpn) {
			continue
		}
		q.binding.dissolve()
		d.end(q)
		delete(d.qps, qpn)
		changed = true
	}
	return changed || read.searching
}

// record takes in a reading, and reports whether its QP is new or in a new state. The caller holds d.mu.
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
			d.newest = reading
			d.newestAt = at
		}
	}
	changed = q.State != reading.State
	if traits.Releases(reading.State) {
		q.wanted = nil
		q.held = nil
	}
	q.QP = reading
	q.process = p
	q.recordedAt = at
	q.unanswered = false
	d.count(q, reading.Reading, at)
	return changed
}

// Find reads one QP now, as a listing would give it, and waits for none. It fails with core.ErrGone if no QP that has
// left RESET has the number, or if the kernel must not be asked.
func (d *Device) Find(qpn uint32) (core.QP, error) {
	if d.link == nil || d.unlisted {
		return core.QP{}, core.ErrGone
	}
	driver := d.Describe().Driver
	paces := d.paces()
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
		q := d.recordFound(reading, rules.TraitsOf(driver), p, at)
		found := core.QP{QP: q.describe(driver, paces), Birth: q.birth}
		d.mu.Unlock()
		if !rules.TraitsOf(driver).ReadsBack {
			return found, nil
		}
		if kept := d.readAllBack([]core.QP{found}, paces); len(kept) == 1 {
			return kept[0], nil
		}
	}
	return core.QP{}, core.ErrGone
}

// recordFound is record, for a reading that was made at some time beside a listing. The caller holds d.mu.
func (d *Device) recordFound(reading kernel.QP, traits *rules.Traits, p *process, at time.Time) *qp {
	if q := d.qps[reading.QPN]; q != nil && q.recordedAt.After(at) {
		return q
	}
	if p != nil { // the listing may have forgotten it, as it had no QP yet
		p = cmp.Or(d.processes[p.Process], p)
		d.processes[p.Process] = p
	}
	if d.record(reading, traits, p, at) {
		d.unreported = true
	}
	q := d.qps[reading.QPN]
	q.foundAt = time.Now()
	return q
}

// count feeds a QP's odometer. The caller holds d.mu.
func (d *Device) count(q *qp, reading kernel.Reading, at time.Time) {
	if q.read(reading, at) {
		d.counted[q.Type] = true
	}
}

// readQPs takes the census first, so that a change during the listing shows in the next one.
func (d *Device) readQPs(census *kernel.Census) (_ readings, err error) {
	if d.link == nil {
		_, err = kernel.Devices(d.host.config.Calls)
		if err == nil {
			err = errors.New("it is not in this network namespace")
		}
		return readings{}, fmt.Errorf("RDMA netlink does not know the device: %w", err)
	}
	*census, err = d.link.Census()
	if err != nil {
		return readings{}, fmt.Errorf("count the device's objects: %w", err)
	}
	all, err := d.dump()
	if err != nil {
		return d.salvage(d.knownBut(nil), census.QPs, err)
	}
	read := readings{found: make(map[uint32]kernel.QP, len(all)), failed: map[uint32]error{}}
	for _, reading := range slices.Backward(all) { // each port has a management QP of one number: keep the first
		read.found[reading.QPN] = reading
	}

	// A listing skips a live QP for each that is destroyed under it. Taking that one for gone would
	// forget a limit that it still has.
	for _, last := range d.knownBut(read.found) {
		reading, err := d.link.QP(last)
		if err == nil {
			read.found[last.QPN] = reading
		} else if !errors.Is(err, syscall.ENOENT) {
			read.failed[last.QPN] = err
		}
	}
	return read, nil
}

// knownBut returns the last readings of the known QPs, apart from those that have been found.
func (d *Device) knownBut(found map[uint32]kernel.QP) (missing []kernel.QP) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for qpn, q := range d.qps {
		if _, ok := found[qpn]; !ok {
			missing = append(missing, q.QP)
		}
	}
	return missing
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
