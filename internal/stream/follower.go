package stream

import (
	"errors"
	"slices"

	"qpacer/internal/budget"
)

// Holding is what a host holds, as of one of its reports.
type Holding struct {
	// Policies has the names of its policies. Shapes has a ShapeEntry for each budget under which its bid was made.
	Policies, Shapes *List
}

// Follower fills in what the reports of one stream leave out because it has not changed. The zero Follower is for a new stream.
type Follower struct {
	holding Holding
	bid     budget.Bid
	// sendsChanges is set once the host has sent a list as a change. An agent below level 3 sends each list whole.
	sendsChanges bool
}

// Complete sets a report's Holding and Bid, and leaves the bid with no shapes of its own. The report must have passed Check.
// After an error the Follower is of no further use.
func (f *Follower) Complete(r *Report) error {
	if r.Changes != nil {
		if r.Changes.Policies.isTooLong() || r.Changes.Shapes.isTooLong() {
			return errors.New("a list changes by more entries than there can be policies")
		}
		f.sendsChanges = true
		f.holding.Policies = f.holding.Policies.With(r.Changes.Policies)
		f.holding.Shapes = f.holding.Shapes.With(r.Changes.Shapes)
	}
	if !f.sendsChanges {
		f.takeWholeLists(r)
	}

	if !r.SameBid {
		f.bid = r.Bid
		f.bid.Shapes = nil
	}
	r.Bid = f.bid
	r.Holding = f.holding
	return f.holding.check()
}

func (f *Follower) takeWholeLists(r *Report) {
	if r.Held != nil {
		f.holding.Policies = ListOf(*r.Held...)
	}
	entries := make([]string, 0, len(r.Bid.Shapes))
	for name, shape := range r.Bid.Shapes {
		entries = append(entries, shapeEntry(name, shape))
	}
	slices.Sort(entries)
	f.holding.Shapes = ListOf(entries...)
}

func (h Holding) check() error {
	_, err := h.Shapes.Shapes()
	if err != nil || h.Policies == nil {
		return err
	}
	return h.Policies.checkNames()
}
