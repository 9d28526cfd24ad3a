package rules

import (
	"qpacer/policy"
	"qpacer/rdma"
)

// Traits are how a driver behaves, for whoever sets its limits. docs/reference/drivers.md has the sources.
type Traits struct {
	Mechanism policy.Mechanism
	// FirstState is the earliest state in which a rate takes effect.
	FirstState rdma.QPState
	// Slots is what a limit uses up on the device.
	Slots SlotKind
	// ReadsBack is set where a QP's shaper can be read. It must be, as the call succeeds even without one.
	ReadsBack bool
	// LiftsToMax is set where a limit cannot be removed, and is lifted by raising it to the device's maximum.
	LiftsToMax bool
	// OutlastsError is set where a limit stays in ERR. RESET always removes it.
	OutlastsError bool
	// DefersRates is set where a rate that is given before RTS is kept unchecked, and applied on getting there.
	DefersRates bool
	// IgnoresRepeats is set where a limit that is sent again changes nothing, even after a reset has taken it.
	IgnoresRepeats bool
}

var (
	drivers = map[rdma.Driver]*Traits{
		// It answers READs from RTR on.
		rdma.BnxtRe: {Mechanism: policy.Hardware, FirstState: rdma.RTR, Slots: Shapers, ReadsBack: true, LiftsToMax: true, OutlastsError: true},
		// A bad rate that it had deferred would fail the application's own transition, so none is sent before RTS.
		rdma.Mlx5: {Mechanism: policy.Hardware, FirstState: rdma.RTS, Slots: TableEntries, DefersRates: true, IgnoresRepeats: true},
	}
	// plainVerb is for any other driver that advertises pacing.
	plainVerb = &Traits{Mechanism: policy.Hardware, FirstState: rdma.RTS}
	// pacer is the library that qpacer run loads, which stands in for a driver on the QPs that none paces.
	pacer = &Traits{Mechanism: policy.Software, FirstState: rdma.RTS}
)

// TraitsOf returns a driver's traits, which callers must not change.
func TraitsOf(driver rdma.Driver) *Traits {
	if traits := drivers[driver]; traits != nil {
		return traits
	}
	return plainVerb
}

// Settable reports whether a rate-only call takes effect in this state.
func (t *Traits) Settable(state rdma.QPState) bool { return state == rdma.RTS || state == t.FirstState }

// Active reports whether a QP in this state can transmit, now or after a pause.
func (t *Traits) Active(state rdma.QPState) bool {
	return t.Settable(state) || state == rdma.SQD || state == rdma.SQE
}

// Releases reports whether entering this state removes a QP's limit.
func (t *Traits) Releases(state rdma.QPState) bool {
	return state == rdma.Reset || state == rdma.Err && !t.OutlastsError
}

// SharesOwnersLimit reports whether an application's own rate replaces the agent's, and the other way round.
func (t *Traits) SharesOwnersLimit() bool { return t.Mechanism == policy.Hardware }

// SlotKind is a finite thing on a device that limits use up. A device's rate_limit.slots says how many it has.
type SlotKind uint8

const (
	// NoSlots is for a driver that is not known to run out.
	NoSlots SlotKind = iota
	// Shapers are taken one by each limited QP.
	Shapers
	// TableEntries are taken one by each distinct limit.
	TableEntries
)

// String names them in the plural.
func (k SlotKind) String() string {
	return [...]string{NoSlots: "slots", Shapers: "shapers", TableEntries: "rate-table entries"}[k]
}

// Used is how many slots so many limited QPs take, with so many distinct limits among them.
func (k SlotKind) Used(qps, limits int) int {
	if k == TableEntries {
		return limits
	}
	return qps
}

// Usable is how many of a device's slots new limits can have. A RateTable keeps one for changes.
func (k SlotKind) Usable(slots int) int {
	if k == TableEntries && slots > 1 {
		return slots - 1
	}
	return slots
}
