package rules

import (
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
	// Size is how many entries the table has.
	Size  int
	users map[rdma.Limit]int
}

// NewRateTable returns an empty table with this many entries.
func NewRateTable(size int) *RateTable { return &RateTable{Size: size, users: map[rdma.Limit]int{}} }

// Make records a move, and reports whether that freed an entry.
func (t *RateTable) Make(move Move) (freed bool) {
	if move.To != (rdma.Limit{}) {
		t.users[move.To] += move.QPs
	}
	if move.From != (rdma.Limit{}) {
		t.users[move.From] -= move.QPs
		if t.users[move.From] <= 0 {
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
	if vacates {
		return len(t.users) < t.Size
	}
	return len(t.users) < TableEntries.Usable(t.Size)
}

// Moves gathers QPs, or groups of them, by the move that they are to make. The zero Moves is empty.
type Moves[T any] struct {
	moves []Move
	// movers has those who are to make each move, and index finds a move by its two limits.
	movers [][]T
	index  map[[2]rdma.Limit]int
}

// Add notes that a mover is to make a move.
func (m *Moves[T]) Add(move Move, mover T) {
	key := [2]rdma.Limit{move.From, move.To}
	i, known := m.index[key]
	if !known {
		if m.index == nil {
			m.index = map[[2]rdma.Limit]int{}
		}
		i = len(m.moves)
		m.index[key] = len(m.moves)
		m.moves = append(m.moves, Move{From: move.From, To: move.To})
		m.movers = append(m.movers, nil)
	}
	m.moves[i].QPs += move.QPs
	m.movers[i] = append(m.movers[i], mover)
}

// Arrange offers to perform each mover whose move fits the table, earlier moves first, and returns the
// others. perform records with Make the entry that it takes.
func (m *Moves[T]) Arrange(table *RateTable, perform func(T)) (refused []T) {
	for i, move := range m.moves {
		if !table.Admits(move) {
			refused = append(refused, m.movers[i]...)
			continue
		}
		for _, mover := range m.movers[i] {
			perform(mover)
		}
	}
	return refused
}
