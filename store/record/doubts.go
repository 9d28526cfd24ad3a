package record

import (
	"maps"
	"time"
)

// Doubts are what is known against the stored leases. A lease is named by its connection. Doubts are worked out
// by reading and are never stored, so a status stops vouching for a host even while the database cannot write.
type Doubts struct {
	// Lapsed leases have ended, though their rows do not say so yet. Each has when its host was last seen.
	Lapsed map[string]time.Time
	// Unrecorded leases are held by a replica that cannot store what its hosts tell it.
	Unrecorded map[string]bool
	// Unwritable is set while there is such a replica.
	Unwritable bool
}

// Equal reports whether both say the same.
func (d Doubts) Equal(other Doubts) bool {
	return d.Unwritable == other.Unwritable && maps.Equal(d.Unrecorded, other.Unrecorded) && maps.EqualFunc(d.Lapsed, other.Lapsed, time.Time.Equal)
}
