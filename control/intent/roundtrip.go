package intent

import (
	"context"

	"qpacer/control/fleet"
	"qpacer/control/query"
	"qpacer/store"
	"qpacer/wire"
)

// dropUnchangedField lets a client get a policy, change one of two fields that say the same, and put it back.
// Of rate and rate_kbps, and of ttl and expires_at, it drops the one that merely repeats the revision that
// the request names. Comparing with the present revision instead would undo the change on a retry.
func dropUnchangedField(ctx context.Context, tx *store.Tx, present *fleet.Policy, request wire.Policy) (wire.Policy, error) {
	twoRates := request.Rate != "" && request.RateKbps != nil
	twoEnds := request.TTL != "" && request.ExpiresAt != nil
	if request.Revision <= 0 || !twoRates && !twoEnds {
		return request, nil
	}
	read, err := findRevision(ctx, tx, request.Name, present, &request.Revision)
	if query.IsNotFound(err) {
		return request, nil // it was read from another policy, or another server
	}
	if err != nil {
		return request, err
	}

	switch {
	case !twoRates:
	case read.RateKbps != nil && *request.RateKbps == *read.RateKbps:
		request.RateKbps = nil
	case request.Rate == read.Rate:
		request.Rate = ""
	}
	if twoEnds && read.ExpiresAt != nil && request.ExpiresAt.Equal(*read.ExpiresAt) {
		request.ExpiresAt = nil
	}
	return request, nil
}
