package policy

import (
	"math"

	"qpacer/rdma"
)

// Move is a wish to take some QPs from one limit to another. The zero limit takes no table entry.
type Move struct {
	From, To rdma.Limit
	QPs      int
}

// RateTable follows mlx5's table of distinct limits. The device takes a new entry before it
// releases the old one, so one entry is kept free: without it, no limit could change.
type RateTable struct {
	slots int
	users map[rdma.Limit]int
}

// NewRateTable returns an empty table with this many entries, or with no bound where that is unknown.
func NewRateTable(slots *uint32) *RateTable {
	table := &RateTable{slots: math.MaxInt, users: map[rdma.Limit]int{}}
	if slots != nil {
		table.slots = int(*slots)
	}
	return table
}

// Make records a move, and reports whether that freed an entry.
func (t *RateTable) Make(move Move) (freed bool) {
	if move.To != (rdma.Limit{}) {
		t.users[move.To] += move.QPs
	}
	if move.From != (rdma.Limit{}) {
		if t.users[move.From] -= move.QPs; t.users[move.From] <= 0 {
			delete(t.users, move.From)
			return true
		}
	}
	return false
}

// Admits reports whether the move fits. It may borrow the spare entry if it empties its old one.
func (t *RateTable) Admits(move Move) bool {
	if move.To == (rdma.Limit{}) || t.users[move.To] > 0 {
		return true
	}
	vacates := move.From != (rdma.Limit{}) && t.users[move.From] == move.QPs
	if vacates || t.slots == 1 {
		return len(t.users) < t.slots
	}
	return len(t.users) < t.slots-1
}

// Arrange offers each move to perform, by index, at a moment when it fits, and returns those that
// never do. Earlier moves go first. perform records with Make what it did.
func (t *RateTable) Arrange(moves []Move, perform func(i int)) (refused []int) {
	waiting := make([]int, len(moves))
	for i := range waiting {
		waiting[i] = i
	}
	// A move can free the entry that an earlier one needs. A few rounds find nearly all of those,
	// and keep the work linear.
	for range 8 {
		refused = nil
		for _, i := range waiting {
			if t.Admits(moves[i]) {
				perform(i)
			} else {
				refused = append(refused, i)
			}
		}
		if len(refused) == len(waiting) {
			break
		}
		waiting = refused
	}
	return refused
}
