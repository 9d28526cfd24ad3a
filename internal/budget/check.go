package budget

import (
	"errors"
	"fmt"
	"iter"

	"qpacer/rdma"
)

// A bid comes from a host, which may be faulty or may lie. This file says what the server accepts and believes of it.

const (
	// maxBidQPs is more QPs than a host has.
	maxBidQPs = 1 << 22
	// maxSerial is more than any real serial reaches. The server may add to a bid's serial, and this keeps that from overflowing.
	maxSerial = 1 << 53
)

// Check accepts a bid that is safe to work with, whoever made it. isName judges its names and labels' values.
// It must accept "", which stands for no device, no value or no sharer.
func (b *Bid) Check(isName func(string) bool) error {
	for name := range b.Shapes {
		if !isName(name) {
			return fmt.Errorf("%.80q is not a budget's name", name)
		}
	}
	if b.Serial < 0 || b.Serial > maxSerial {
		return errors.New("the grants' serial is out of range")
	}
	if b.ReserveSplit < 0 || b.ReserveSplit > maxReserveSplit {
		return errors.New("the reserve split is out of range")
	}
	for i := range b.Granted {
		if grant := &b.Granted[i]; !grant.validInBid(isName) {
			return fmt.Errorf("budget %.80q: a grant is out of range", grant.Pool.Budget)
		}
	}

	// Uses are sorted by budget, device, value and then sharer, with none repeated.
	for i, use := range b.Uses {
		inOrder := i == 0 || b.Uses[i-1].compare(use) < 0
		if !inOrder {
			return errors.New("the pools are not in order")
		}
		if !use.validNames(isName) || !use.validNumbers() {
			return fmt.Errorf("budget %.80q: a name or number is out of range", use.Pool.Budget)
		}
	}

	var qps uint64
	for _, flow := range b.Flows {
		qps += uint64(flow.QPs)
		if qps > maxBidQPs || !flow.Claim.valid() {
			return errors.New("a claim is out of order or range")
		}
		if !b.validRoute(flow.Uses) {
			return errors.New("a claim's pools are out of order or range")
		}
	}
	return nil
}

// validValue reports whether a text can name a pool or a sharer.
func validValue(value string, isName func(string) bool) bool {
	return value == Overflow || isName(value)
}

// validInBid reports whether a host could have been given the grant. A bid repeats its grants without their parts.
func (g *Grant) validInBid(isName func(string) bool) bool {
	namesFleetPool := isName(g.Pool.Budget) && validValue(g.Pool.Value, isName) && g.Pool.Device == ""
	return namesFleetPool && g.Kbps <= rdma.MaxRate && g.Parts == nil
}

func (u Use) validNames(isName func(string) bool) bool {
	return isName(u.Pool.Budget) && isName(u.Pool.Device) && validValue(u.Pool.Value, isName) && validValue(u.Sharer, isName)
}

// validNumbers reports whether each part is within its whole, and no rate is more than so many QPs can have.
// The fields are explained at [Use].
func (u Use) validNumbers() bool {
	validCounts := u.QPs <= maxBidQPs && max(u.Unmeasured, u.Pausing) <= u.QPs
	validRates := u.Uncovered <= u.Held && max(u.Held, u.Lifted, u.Sent) <= rdma.Kbps(u.QPs)*rdma.MaxQPRate
	return validCounts && validRates
}

func (c Claim) valid() bool { return c.Floor <= c.Ceiling && max(c.Want, c.Ceiling) <= rdma.MaxQPRate }

// validRoute reports whether a flow's uses are in the bid, and are of different budgets in the order of their names.
func (b *Bid) validRoute(uses []int) bool {
	if len(uses) > MaxDraws {
		return false
	}
	for i, at := range uses {
		if at < 0 || at >= len(b.Uses) {
			return false
		}
		if i > 0 && b.Uses[uses[i-1]].Pool.Budget >= b.Uses[at].Pool.Budget {
			return false
		}
	}
	return true
}

// Credible yields the uses of one budget, with their indexes in Uses. It leaves out those that no sound agent would
// report: in a pool that the terms do not have, on a device that the host lacks, or past MaxPoolsPerHost.
func (b *Bid) Credible(terms *Terms, hasDevice func(string) bool) iter.Seq2[int, Use] {
	return func(yield func(int, Use) bool) {
		pools := map[drawKey]bool{}
		sharers := map[drawKey]bool{}
		from, to := b.rangeOf(terms.Name)
		for i := from; i < to; i++ {
			use := b.Uses[i]
			if !terms.couldHave(use, hasDevice) {
				continue
			}

			pool := drawKey{value: use.Pool.Value}
			if countsTowardsLimits(pool.value) && !addIfRoom(pools, pool) {
				continue
			}
			sharer := drawKey{value: use.Pool.Value, sharer: use.Sharer}
			sharerCounts := countsTowardsLimits(use.Sharer) && !terms.lists(use.Sharer)
			if sharerCounts && !addIfRoom(sharers, sharer) {
				continue
			}

			if !yield(i, use) {
				return
			}
		}
	}
}

// couldHave reports whether a budget with these terms could have a use's pool and sharer, on a host with such devices.
func (t *Terms) couldHave(use Use, hasDevice func(string) bool) bool {
	switch {
	case t.Per == "" && use.Pool.Value != "":
		return false
	case t.ShareBy == "" && use.Sharer != "":
		return false
	case t.Fleet:
		return use.Pool.Device == ""
	}
	return use.Pool.Device != "" && hasDevice(use.Pool.Device)
}

// addIfRoom adds a key to a set of fewer than MaxPoolsPerHost, and reports whether the set then has the key.
func addIfRoom(set map[drawKey]bool, key drawKey) bool {
	if len(set) < MaxPoolsPerHost {
		set[key] = true
	}
	return set[key]
}
