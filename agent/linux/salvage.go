package linux

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

// Linux gives up a whole listing when the driver fails the query of one QP, and cannot go on after that QP. This file
// gets at the others.

const (
	// Unanswered is the cause for a QP that the kernel cannot read.
	Unanswered core.Unreachable = "its driver fails every query of it, so the agent cannot tell its state or find its handle"

	qpNumbers = 1 << 24
	// A search first tries nearNumbers after the newest QP's. Then it goes through all, so many in each listing.
	// A free number costs a system call, and no firmware command.
	nearNumbers      = 256
	numbersAtOneTime = 1 << 14
)

// readings are what a listing has found, by QP number.
type readings struct {
	found map[uint32]kernel.QP
	// failed has the QPs that are there and cannot be read, with the driver's error.
	failed map[uint32]error
	// searching is set if there are more, which the next listing may find.
	searching bool
}

func (r *readings) count() uint64 { return uint64(len(r.found) + len(r.failed)) }

// dump has the kernel list the QPs. If that fails it goes port by port, which passes over those that have no port
// and so cannot send. Drivers fail the queries of some such, as mlx5 does for RSS.
func (d *Device) dump() ([]kernel.QP, error) {
	all, err := d.link.QPs(kernel.AllPorts)
	ports := slices.Sorted(maps.Keys(d.dir.ports()))
	if err == nil || len(ports) == 0 {
		return all, err
	}
	all = nil
	for _, port := range ports {
		some, portErr := d.link.QPs(port)
		if portErr != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// salvage reads QPs by their numbers: those that were known, and then others until it has as many as the device counts.
// It fails if the driver answers for none. The caller holds d.listing.
func (d *Device) salvage(known []kernel.QP, count uint64, dumpErr error) (readings, error) {
	r := readings{found: map[uint32]kernel.QP{}, failed: map[uint32]error{}}
	ports := slices.Sorted(maps.Keys(d.dir.ports()))
	// Each port's management QPs have the same numbers, and the kernel files them under the port.
	for _, port := range ports {
		for qpn := range uint32(2) {
			if reading, err := d.link.QP(kernel.QP{QPN: port<<24 | qpn, Port: port}); err == nil {
				if _, repeated := r.found[qpn]; repeated {
					count = max(count, 1) - 1
				} else {
					r.found[qpn] = reading
				}
			}
		}
	}
	for _, qp := range known {
		d.probe(&r, qp.QPN, ports)
	}

	d.mu.Lock()
	newest := d.newest.QPN
	d.mu.Unlock()
	for i := uint32(1); i <= nearNumbers && r.count() < count; i++ {
		d.probe(&r, (newest+i)%qpNumbers, ports)
	}
	for i := 0; i < numbersAtOneTime && r.count() < count; i++ {
		d.probe(&r, uint32(d.searched%qpNumbers), ports)
		d.searched++
	}
	if r.count() >= count {
		d.searched = 0
	}
	// Once every number has been tried, there is no more hurry.
	r.searching = r.count() < count && d.searched < qpNumbers

	if len(r.found) == 0 {
		return r, fmt.Errorf("list by netlink: %w", dumpErr)
	}
	return r, nil
}

// probe adds the QP that has a number, if any has.
func (d *Device) probe(r *readings, qpn uint32, ports []uint32) {
	if _, found := r.found[qpn]; found || r.failed[qpn] != nil {
		return
	}
	for _, port := range ports {
		reading, err := d.link.QP(kernel.QP{QPN: qpn, Port: port})
		switch {
		case err == nil:
			r.found[qpn] = reading
			return
		case errors.Is(err, kernel.ErrOtherPort):
		case errors.Is(err, syscall.ENOENT):
			return
		default:
			r.failed[qpn] = err
			return
		}
	}
	r.failed[qpn] = errors.New("it is on no port yet")
}

// recordFailure keeps a QP that cannot be read as it was last seen. Of one that never was, only the number is known.
// It reports whether that is news. The caller holds d.mu.
func (d *Device) recordFailure(qpn uint32) (changed bool) {
	q := d.qps[qpn]
	if q == nil {
		blank := kernel.QP{QPN: qpn, Type: rdma.UnknownType}
		q = &qp{QP: blank, number: qpn, birth: d.birth(blank)}
		d.qps[qpn] = q
	}
	changed = !q.unanswered
	q.unanswered = true
	return changed
}

const someUnanswered = "cannot read every QP"

// problem names the first QP that failed, or is nil.
func (r *readings) problem() error {
	if len(r.failed) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(r.failed)))
	return fmt.Errorf("the query of QP %d fails: %w", first, r.failed[first])
}
