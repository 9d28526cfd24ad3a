package control

import "qpacer/store"

// Queries answers the reads that need more than a snapshot holds, such as rates and counters.
type Queries struct {
	store *store.Store
	rates *rates
	// unlimitedSince dates the findings of unlimited traffic.
	unlimitedSince firstSeen
	underuse       underuse
}
