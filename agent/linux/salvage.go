package linux

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/qptable"
)

// Linux gives up a whole listing when the driver fails the query of one QP, and cannot go on after that QP. This file
// gets at the others.

// Unanswered is the cause for a QP that the kernel cannot read.
const Unanswered = qptable.Unanswered

const (
	qpNumbers = 1 << 24
	// A search first tries nearNumbers after the newest QP's. Then it goes through all numbers, numbersPerListing at a time.
	// A free number costs a system call, and no firmware command.
	nearNumbers       = 256
	numbersPerListing = 1 << 14
)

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

// salvage fills a listing by reading QPs by their numbers: first the known QPs, and then other numbers until it has as
// many QPs as the device counts. The caller holds d.listing.
func (d *Device) salvage(listing *qptable.Listing) {
	ports := slices.Sorted(maps.Keys(d.dir.ports()))
	known := d.missingFrom(listing)
	repeats := d.addManagementQPs(listing, ports)
	isComplete := func() bool {
		accounted := len(listing.Found) + len(listing.Failed) + repeats
		return uint64(accounted) >= listing.Census.QPs
	}

	for _, qp := range known {
		d.probe(listing, qp.QPN, ports)
	}
	newest := ask(d, (*qptable.Table).NewestQPN)
	for i := uint32(1); i <= nearNumbers && !isComplete(); i++ {
		d.probe(listing, (newest+i)%qpNumbers, ports)
	}
	for i := 0; i < numbersPerListing && !isComplete(); i++ {
		d.probe(listing, uint32(d.numbersSearched%qpNumbers), ports)
		d.numbersSearched++
	}

	if isComplete() {
		d.numbersSearched = 0
		return
	}
	// Once every number has been tried, the search is no reason for an early listing.
	listing.Incomplete = d.numbersSearched < qpNumbers
}

// addManagementQPs adds QPs 0 and 1, which the kernel files under each port. It returns how many were on a further port.
func (d *Device) addManagementQPs(listing *qptable.Listing, ports []uint32) (repeats int) {
	for _, port := range ports {
		for qpn := range uint32(2) {
			reading, err := d.link.QP(kernel.QP{QPN: port<<24 | qpn, Port: port})
			if err != nil {
				continue
			}
			if _, isRepeat := listing.Found[qpn]; isRepeat {
				repeats++
			} else {
				listing.Found[qpn] = reading
			}
		}
	}
	return repeats
}

// probe adds the QP that has a number, if any has.
func (d *Device) probe(listing *qptable.Listing, qpn uint32, ports []uint32) {
	if _, found := listing.Found[qpn]; found || listing.Failed[qpn] != nil {
		return
	}
	for _, port := range ports {
		reading, err := d.link.QP(kernel.QP{QPN: qpn, Port: port})
		switch {
		case err == nil:
			listing.Found[qpn] = reading
			return
		case errors.Is(err, kernel.ErrOtherPort):
		case errors.Is(err, syscall.ENOENT):
			return
		default:
			listing.Failed[qpn] = err
			return
		}
	}
	listing.Failed[qpn] = errors.New("it is on no port yet")
}

// firstFailure names the lowest-numbered QP that could not be read, or is nil.
func firstFailure(listing *qptable.Listing) error {
	if len(listing.Failed) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(listing.Failed)))
	return fmt.Errorf("the query of QP %d fails: %w", first, listing.Failed[first])
}
