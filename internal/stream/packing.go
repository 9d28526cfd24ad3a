package stream

import (
	"errors"

	"qpacer/policy"
)

// packedTable is a QPTable as it is sent and stored. Each group names every policy that matches it, which
// in a table of many groups would be nearly all of its bytes. So a large table lists each name once.
type packedTable struct {
	QPTable
	Standings []policy.Standing `cbor:"50,keyasint,omitempty"`
	Budgets   []string          `cbor:"51,keyasint,omitempty"`
	// Places is nil in a small table. In a large one it has an item for each group, which replaces the
	// group's Others and its shaper's Budgets.
	Places []places `cbor:"52,keyasint,omitempty"`
}

// places are indexes into a packedTable's lists.
type places struct {
	_               struct{} `cbor:",toarray"`
	Others, Budgets []uint32
}

// namesWorthPacking is how many names of policies a table may have before it is packed.
const namesWorthPacking = 1024

// Encode returns the table for DecodeQPTable.
func (t *QPTable) Encode() []byte {
	names := 0
	for i := range t.Groups {
		names += len(t.Groups[i].Others) + len(t.Groups[i].Shaper.Budgets)
	}
	if names <= namesWorthPacking {
		return Encode(t)
	}

	packed := packedTable{QPTable: QPTable{Peers: t.Peers}}
	var standings catalogue[policy.Standing]
	var budgets catalogue[string]
	for _, group := range t.Groups {
		at := places{Others: standings.enter(group.Others), Budgets: budgets.enter(group.Shaper.Budgets)}
		packed.Places = append(packed.Places, at)
		group.Others = nil
		group.Shaper.Budgets = nil
		packed.Groups = append(packed.Groups, group)
	}

	packed.Standings = standings.items
	packed.Budgets = budgets.items
	return Encode(packed)
}

// catalogue lists distinct items.
type catalogue[T comparable] struct {
	items []T
	place map[T]uint32
}

// enter returns the places of some items, and adds those that are new.
func (c *catalogue[T]) enter(items []T) []uint32 {
	if c.place == nil {
		c.place = map[T]uint32{}
	}
	indexes := make([]uint32, len(items))
	for i, item := range items {
		at, known := c.place[item]
		if !known {
			at = uint32(len(c.items))
			c.place[item] = at
			c.items = append(c.items, item)
		}
		indexes[i] = at
	}
	return indexes
}

var errBadPlace = errors.New("a group names a policy that its table does not list")

// unpackTable reads what QPTable.Encode wrote. It leaves all other checks to DecodeQPTable.
func unpackTable(data []byte) (*QPTable, error) {
	packed, err := Decode[packedTable](data)
	if err != nil {
		return nil, err
	}

	if len(packed.Places) > len(packed.Groups) {
		return nil, errBadPlace
	}
	for i, at := range packed.Places {
		group := &packed.Groups[i]
		group.Others, err = itemsAt(packed.Standings, at.Others)
		if err != nil {
			return nil, err
		}
		group.Shaper.Budgets, err = itemsAt(packed.Budgets, at.Budgets)
		if err != nil {
			return nil, err
		}
	}
	return new(packed.QPTable), nil
}

func itemsAt[T any](list []T, indexes []uint32) ([]T, error) {
	if len(indexes) == 0 {
		return nil, nil
	}
	items := make([]T, len(indexes))
	for i, at := range indexes {
		if int(at) >= len(list) {
			return nil, errBadPlace
		}
		items[i] = list[at]
	}
	return items, nil
}
