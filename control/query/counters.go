package query

import (
	"context"
	"slices"

	"qpacer/rdma"
	"qpacer/store/record"
)

// Counters returns a device's counters, with wraps and resets made good.
func (q *Queries) Counters(ctx context.Context, key record.DeviceKey) (rdma.Counters, error) {
	ledgers, err := q.store.Ledgers(ctx, []string{key.Host})
	if err != nil {
		return rdma.Counters{}, err
	}
	return LedgerOf(ledgers, key.Name).Totals(), nil
}

// LedgerOf returns a device's ledger, which may be empty, from among its host's.
func LedgerOf(ledgers []record.Ledger, device string) *rdma.Ledger {
	if i := slices.IndexFunc(ledgers, func(l record.Ledger) bool { return l.Name == device }); i >= 0 {
		return new(ledgers[i].Decode())
	}
	return &rdma.Ledger{}
}
