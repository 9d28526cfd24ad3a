// Package query answers questions about the fleet as it is now: hosts, devices, QPs, usage, findings, and why a QP has its limit.
//
// Each answer comes from a snapshot that the caller gives. Where a snapshot is enough, a plain function answers. [Queries]
// also reads what snapshots leave out, such as rates and counters. All of it is safe for concurrent use, and none of it writes.
//
// A tenant, where a function takes one, is the caller's. "" is a caller who sees the whole fleet.
//
// Start with filter.go, which picks QPs, and qps.go, which lists them.
package query

import (
	"time"

	"qpacer/store"
	"qpacer/store/record"
)

// Queries answers the reads that need more than a snapshot holds.
type Queries struct {
	store    *store.Store
	reported ReportedTraffic
	// unlimitedSince dates the findings of unlimited traffic.
	unlimitedSince firstSeen
	underuse       underuse
}

// New returns the queries of one replica.
func New(db *store.Store, reported ReportedTraffic) *Queries {
	return &Queries{store: db, reported: reported, unlimitedSince: firstSeen{times: map[record.DeviceKey]time.Time{}}}
}
