package stream

import (
	"errors"
	"slices"
	"strings"

	"qpacer/internal/budget"
	"qpacer/rdma"
	"qpacer/wire"
)

var errTooManyBudgets = errors.New("there are more budgets than there can be policies")

func checkBid(bid *budget.Bid) error {
	if len(bid.Shapes) > wire.MaxStoredPolicies {
		return errTooManyBudgets
	}
	return bid.Check(isPolicyName)
}

// DecodeBid reads a stored bid, and checks it.
func DecodeBid(data []byte) (*budget.Bid, error) {
	bid, err := Decode[budget.Bid](data)
	if err != nil {
		uses, schema1Err := Decode[[]schema1Use](data)
		if schema1Err != nil {
			return nil, err
		}
		bid = bidOf(*uses)
	}
	return bid, checkBid(bid)
}

// schema1Use is one budget on one host, as schema 1 stored it. A row keeps this form until its host next reports.
type schema1Use struct {
	Budget string `cbor:"1,keyasint"`
	Held   struct {
		Kbps   rdma.Kbps `cbor:"kbps"`
		Serial int64     `cbor:"serial"`
	} `cbor:"2,keyasint"`
	// Claims are a floor, a want, a ceiling and a number of QPs each. Only a fleet budget has any.
	Claims  [][4]rdma.Kbps `cbor:"3,keyasint"`
	QPs     uint32         `cbor:"4,keyasint"`
	InForce rdma.Kbps      `cbor:"6,keyasint"`
	Used    rdma.Kbps      `cbor:"8,keyasint"`
}

// bidOf converts a bid of schema 1, in which a QP drew on one budget only. The result names no shapes, so the
// server goes by the host's QPs instead. The QPs also tell the server of the devices' own pools.
func bidOf(uses []schema1Use) *budget.Bid {
	bid := &budget.Bid{}
	slices.SortFunc(uses, func(a, b schema1Use) int { return strings.Compare(a.Budget, b.Budget) })
	for _, use := range uses {
		pool := budget.Pool{Budget: use.Budget}
		if use.Held.Serial != 0 {
			bid.Serial = max(bid.Serial, use.Held.Serial)
			bid.Granted = append(bid.Granted, budget.Grant{Pool: pool, Kbps: use.Held.Kbps})
		}
		for _, c := range use.Claims {
			claim := budget.Claim{Floor: c[0], Want: c[1], Ceiling: c[2]}
			bid.Flows = append(bid.Flows, budget.Flow{Claim: claim, QPs: uint32(c[3]), Uses: []int{len(bid.Uses)}})
		}
		if len(use.Claims) > 0 {
			bid.Uses = append(bid.Uses, budget.Use{Pool: pool, QPs: use.QPs, Held: use.InForce, Sent: use.Used})
		}
	}
	return bid
}
