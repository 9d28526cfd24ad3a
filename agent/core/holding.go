package core

import (
	"unique"

	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// certainty is how well the agent knows a QP's limit.
//
//	              a limit is sent
//	 confirmed  ------------------>  unsure
//	            <------------------
//	     |      the device confirms     |
//	     | reset                        | reset
//	     v                              |
//	   wiped  <-------------------------+
//	     |  ^
//	sent |  | reset
//	     v  |
//	 wipedUnsure  -- the device confirms -->  confirmed
//
// A refusal takes a QP back to where it was before the limit was sent. Any other error leaves it unsure.
type certainty uint8

const (
	// confirmed: the hardware has Setting, which may be no limit. highest == 0.
	confirmed certainty = iota
	// unsure: the hardware has Setting, or one of the limits sent since. None of those is above highest.
	unsure
	// wiped: the hardware has no limit, as a reset took Setting. The driver may still believe in it. highest == 0.
	wiped
	// wipedUnsure: the hardware has no limit, or one sent since the reset. None of those is above highest.
	wipedUnsure
)

// holding is what a QP's device has answered so far. Most drivers cannot be asked again, so it is saved.
type holding struct {
	// Setting is the last one that the device confirmed.
	rules.Holding
	placement
	// unanswered names the last policy whose limit was sent and got no answer, since the last that did.
	unanswered unique.Handle[string]
	highest    uint32
	// refused is the limit that the device last refused, unless refusal is notRefused.
	refused   rdma.Limit
	refusal   refusal
	certainty certainty
	// deferred is set while the driver keeps Application for a later transition, and has not applied it.
	deferred bool
	// cause is why the limit is unsure.
	cause doubtCause
	// strikes counts the intervals in a row in which the QP got past its limit: strikes <= maxStrikes.
	strikes uint8
}

// doubtCause is why a QP's limit is unsure, where knowing that tells something more of the limit.
type doubtCause uint8

const (
	// anyCause tells nothing more.
	anyCause doubtCause = iota
	// tenantChange: only limits that were sent for the QP's tenant are in doubt, so the QP has some limit for certain.
	tenantChange
	// unseenOwner: only what the owner may have done unseen is in doubt, so a new read-back is the owner's limit.
	unseenOwner
)

// refusal is why a device will not take a limit.
type refusal uint8

const (
	notRefused refusal = iota
	noShaper
	noTableEntry
	belowMin
	aboveMax
	notPaceable
)

var refusalOutcomes = [...]policy.Outcome{
	noShaper:     {Status: policy.Rejected, Reason: policy.NoShaper},
	noTableEntry: {Status: policy.Rejected, Reason: policy.RateTableFull},
	belowMin:     {Status: policy.Rejected, Reason: policy.BelowMin},
	aboveMax:     {Status: policy.Rejected, Reason: policy.AboveMax},
	notPaceable:  {Status: policy.Unsupported, Reason: policy.QPType},
}

func (h *holding) isWiped() bool  { return h.certainty == wiped || h.certainty == wipedUnsure }
func (h *holding) isUnsure() bool { return h.certainty == unsure || h.certainty == wipedUnsure }

// confirm records that the hardware has a setting.
func (h *holding) confirm(setting rules.Setting) {
	h.Setting = setting
	h.certainty = confirmed
	h.deferred = false
	h.cause = anyCause
	h.highest = 0
	h.unanswered = unique.Handle[string]{}
	if setting.Limit.RateKbps == 0 {
		h.strikes = 0
	}
	if h.refusal == noShaper {
		h.refusal = notRefused
	}
}

// doubt records that a rate may have reached the hardware.
func (h *holding) doubt(rateKbps uint32) {
	h.highest = max(h.highest, rateKbps)
	h.cause = anyCause
	if h.isWiped() {
		h.certainty = wipedUnsure
	} else {
		h.certainty = unsure
	}
}

// wipe records that the hardware has lost whatever limit it had.
func (h *holding) wipe() {
	if h.Limit.RateKbps != 0 || h.certainty != confirmed {
		h.certainty = wiped
	}
	h.highest = 0
	h.unanswered = unique.Handle[string]{}
	h.refusal = notRefused
	h.strikes = 0
}

func (h *holding) leaveUnanswered(policy string) {
	if policy != "" {
		h.unanswered = unique.Make(policy)
	}
}

func (h *holding) unansweredPolicy() string {
	if h.unanswered == (unique.Handle[string]{}) {
		return ""
	}
	return h.unanswered.Value()
}

// inForce is the limit that the hardware had when it last answered.
func (h *holding) inForce() rdma.Limit {
	if h.isWiped() {
		return rdma.Limit{}
	}
	return h.Limit
}

// mayHold is the highest limit that the hardware may have, or 0 for none. A lifted one counts as none.
func (h *holding) mayHold() rdma.Kbps {
	if h.Lifted {
		return rdma.Kbps(h.highest)
	}
	return max(h.inForce().Rate(), rdma.Kbps(h.highest))
}

// holds reports whether the hardware is known to have this limit.
func (h *holding) holds(limit rdma.Limit) bool { return h.inForce() == limit && !h.isUnsure() }

// refuses reports whether the device has refused this limit, and nothing has changed since.
func (h *holding) refuses(limit rdma.Limit) bool {
	return h.refusal == noShaper && limit != (rdma.Limit{}) || h.refusal != notRefused && h.refused == limit
}
