package policy

// Status is how a policy fares on a QP.
type Status string

// The statuses. Overridden is that of a policy that lost a QP, and never that of the QP.
const (
	Enforced    Status = "enforced"
	Exempt      Status = "exempt"
	Pending     Status = "pending"
	Unsupported Status = "unsupported"
	Rejected    Status = "rejected"
	Unmanaged   Status = "unmanaged"
	Overridden  Status = "overridden"
)

// QPStatuses are the statuses that a QP can have.
var QPStatuses = []Status{Enforced, Exempt, Pending, Unsupported, Rejected, Unmanaged}

// Refused reports whether the limit does not hold, and will not until someone changes something.
func (s Status) Refused() bool { return s == Unsupported || s == Rejected }

// Reason says why a policy has its Status on a QP.
type Reason string

// The reasons, in the order of the statuses that they qualify.
const (
	NoReason            Reason = ""
	Clamped             Reason = "clamped"               // The rate was moved into the device's range.
	ApplicationLower    Reason = "application_lower"     // The application set a lower limit itself.
	LiftedToMax         Reason = "lifted_to_max"         // The device cannot remove a shaper, so it was set to the maximum.
	QPState             Reason = "qp_state"              // The QP is not yet in a state that takes a rate.
	AwaitingRoom        Reason = "awaiting_room"         // Others have yet to make room in a budget.
	DeviceError         Reason = "device_error"          // The call that sets the rate has failed or not returned, and is being retried.
	Unconfirmed         Reason = "unconfirmed"           // The host has yet to confirm this revision.
	NoRateLimitSupport  Reason = "no_rate_limit_support" // The device cannot limit any QP.
	QPType              Reason = "qp_type"               // The device cannot limit QPs of this type.
	BurstUnsupported    Reason = "burst_unsupported"     // The device cannot set a burst or a packet size.
	KernelOwned         Reason = "kernel_owned"          // The kernel owns the QP, so no process can modify it.
	CapabilitiesUnknown Reason = "capabilities_unknown"  // Nobody has said what the device can do.
	ObserveOnly         Reason = "observe_only"          // Nothing on the host can set a rate.
	AgentOutdated       Reason = "agent_outdated"        // The host's agent is too old to understand the policy.
	OwnLimitUnknown     Reason = "own_limit_unknown"     // The driver does not show a limit that the application may have set.
	Unreachable         Reason = "unreachable"           // The agent cannot get at the QP.
	BelowMin            Reason = "below_min"             // The rate is below the device's minimum.
	AboveMax            Reason = "above_max"             // The rate is above the device's maximum.
	RateTableFull       Reason = "rate_table_full"       // The device has no room for another distinct rate.
	NoShaper            Reason = "no_shaper"             // The device has no shaper left.
	NotShaping          Reason = "not_shaping"           // The limit was set, but the QP sends more.
	BudgetTooSmall      Reason = "budget_too_small"      // The device's minimum is more than the QP's part of the budget.
	TooManyBudgets      Reason = "too_many_budgets"      // The QP already draws on as many budgets as it can.
	TooManyPools        Reason = "too_many_pools"        // The budget has as many pools as it can.
	SlotsReserved       Reason = "slots_reserved"        // The device keeps its shapers or rates for operators' policies.
	OperatorFailing     Reason = "operator_failing"      // An operator's policy for the QP cannot be enforced, so a tenant's must wait.
)

// Mechanism is what holds a QP to its limit.
type Mechanism string

// The mechanisms: the device's shaper, or the library that qpacer run loads.
const (
	Hardware Mechanism = "hardware"
	Software Mechanism = "software"
)

// Outcome is a status with its reason.
type Outcome struct {
	// Status is enforced once the device has confirmed the limit, pending if it will by itself, unsupported
	// if it cannot limit this QP, rejected if it can but not as the policy asks, exempt under an unlimited policy, and
	// unmanaged under none. A policy that lost the QP to another is overridden.
	Status Status `json:"status" cbor:"1,keyasint"`
	// Reason is empty where the status says it all.
	Reason Reason `json:"reason" cbor:"2,keyasint,omitempty"`
}

// Standing is how one policy fares on a QP that it matches.
type Standing struct {
	Outcome
	Policy string `json:"policy" cbor:"3,keyasint,omitempty" example:"train"`
}
