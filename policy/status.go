package policy

import "qpacer/rdma"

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

// QPStatuses are those that a QP can have.
var QPStatuses = []Status{Enforced, Exempt, Pending, Unsupported, Rejected, Unmanaged}

// Refused reports whether the status says that the limit does not hold, and will not by itself.
func (s Status) Refused() bool { return s == Unsupported || s == Rejected }

// Reason qualifies a Status.
type Reason string

// The reasons, in the order of the statuses that they qualify.
const (
	NoReason            Reason = ""
	Clamped             Reason = "clamped"
	ApplicationLower    Reason = "application_lower"
	LiftedToMax         Reason = "lifted_to_max"
	QPState             Reason = "qp_state"
	AwaitingRoom        Reason = "awaiting_room"
	DeviceError         Reason = "device_error"
	Unconfirmed         Reason = "unconfirmed"
	NoRateLimitSupport  Reason = "no_rate_limit_support"
	QPType              Reason = "qp_type"
	BurstUnsupported    Reason = "burst_unsupported"
	KernelOwned         Reason = "kernel_owned"
	CapabilitiesUnknown Reason = "capabilities_unknown"
	ObserveOnly         Reason = "observe_only"
	AgentOutdated       Reason = "agent_outdated"
	OwnLimitUnknown     Reason = "own_limit_unknown"
	Unreachable         Reason = "unreachable"
	BelowMin            Reason = "below_min"
	AboveMax            Reason = "above_max"
	RateTableFull       Reason = "rate_table_full"
	NoShaper            Reason = "no_shaper"
	NotShaping          Reason = "not_shaping"
	BudgetTooSmall      Reason = "budget_too_small"
	TooManyBudgets      Reason = "too_many_budgets"
	TooManyPools        Reason = "too_many_pools"
	SlotsReserved       Reason = "slots_reserved"
	OperatorFailing     Reason = "operator_failing"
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
	// if it cannot limit this QP, rejected if it can but not so, exempt under an unlimited policy, and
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

// Shaper is the limit that a QP should have, and the one that it has.
type Shaper struct {
	Standing
	RequestedKbps rdma.Kbps `json:"requested_kbps" cbor:"4,keyasint,omitempty" swaggertype:"integer" example:"5000000"`
	// AppliedPolicy is "" where no policy set the limit in force.
	AppliedPolicy string `json:"applied_policy" cbor:"5,keyasint,omitempty" example:"train"`
	// AppliedKbps is 0 for no limit.
	AppliedKbps rdma.Kbps `json:"applied_kbps" cbor:"6,keyasint,omitempty" swaggertype:"integer" example:"5000000"`
	// Mechanism says what holds the limit in force, where there is one.
	Mechanism Mechanism `json:"mechanism,omitempty" cbor:"20,keyasint,omitempty"`
	// Allocated is null where the device cannot say.
	Allocated *bool `json:"allocated" cbor:"7,keyasint,omitempty" extensions:"x-nullable"`
	// Budgets names all that the QP draws on, and Budget the one that gives it least.
	Budgets []string `json:"budgets,omitempty" cbor:"10,keyasint,omitempty"`
	Budget  string   `json:"budget,omitempty" cbor:"8,keyasint,omitempty"`
	// ApplicationKbps is the limit that the QP's owner set itself.
	ApplicationKbps rdma.Kbps `json:"application_kbps,omitempty" cbor:"9,keyasint,omitempty" swaggertype:"integer"`
	// SharedBy is how many QPs spend from this QP's shaper, and SharedKbps is that shaper's rate. Both are left out
	// where the QP has it to itself. AppliedKbps is otherwise the lower of SharedKbps and the QP's own cap.
	SharedBy   uint32    `json:"shared_by,omitempty" cbor:"40,keyasint,omitempty"`
	SharedKbps rdma.Kbps `json:"shared_kbps,omitempty" cbor:"41,keyasint,omitempty" swaggertype:"integer"`
}

// PartKbps is what the QP adds to a sum of limits, in which a shared shaper counts once.
func (s *Shaper) PartKbps() rdma.Kbps { return s.SumKbps(1) }

// Counts are the QPs that a policy matches, by how it fares on them.
type Counts struct {
	Enforced    int `json:"enforced"`
	Exempt      int `json:"exempt"`
	Pending     int `json:"pending"`
	Unsupported int `json:"unsupported"`
	Rejected    int `json:"rejected"`
	Overridden  int `json:"overridden"`
	// Failing is how many of Pending wait on a device's error.
	Failing int `json:"-"`
	// AwaitingRoom is how many of Pending wait for room in a budget.
	AwaitingRoom int `json:"-"`
}

// Count adds QPs with one outcome.
func (c *Counts) Count(outcome Outcome, qps int) {
	switch outcome.Status {
	case Enforced:
		c.Enforced += qps
	case Exempt:
		c.Exempt += qps
	case Pending:
		c.Pending += qps
		if outcome.Reason == DeviceError {
			c.Failing += qps
		}
		if outcome.Reason == AwaitingRoom {
			c.AwaitingRoom += qps
		}
	case Unsupported:
		c.Unsupported += qps
	case Rejected:
		c.Rejected += qps
	case Overridden:
		c.Overridden += qps
	case Unmanaged:
	}
}

// Add merges other counts in.
func (c *Counts) Add(other Counts) {
	c.Enforced += other.Enforced
	c.Exempt += other.Exempt
	c.Pending += other.Pending
	c.Unsupported += other.Unsupported
	c.Rejected += other.Rejected
	c.Overridden += other.Overridden
	c.Failing += other.Failing
	c.AwaitingRoom += other.AwaitingRoom
}

// Won is how many QPs the policy wins.
func (c Counts) Won() int { return c.Enforced + c.Exempt + c.Pending + c.Unsupported + c.Rejected }

// All yields each status with its count.
func (c Counts) All(yield func(Status, int) bool) {
	_ = yield(Enforced, c.Enforced) && yield(Exempt, c.Exempt) && yield(Pending, c.Pending) &&
		yield(Unsupported, c.Unsupported) && yield(Rejected, c.Rejected) && yield(Overridden, c.Overridden)
}

// HostCounts are the hosts that a policy selects, and those that were sent it and have not confirmed a set without it.
type HostCounts struct {
	Acknowledged int `json:"acknowledged"`
	Waiting      int `json:"waiting"`
	Disconnected int `json:"disconnected"`
	// Maintenance are away and in maintenance. They and their QPs count nowhere else.
	Maintenance int `json:"maintenance"`
	// Unverified hosts are connected, but vouch for nothing: their name is contested, what is stored of them cannot be read,
	// or they hold another database's policies.
	Unverified int `json:"unverified"`
}

// All is how many hosts there are.
func (c HostCounts) All() int { return c.Acknowledged + c.Waiting + c.Disconnected + c.Unverified }

// State sums up a policy across the fleet.
type State string

// The states. The first that holds is the policy's.
const (
	StateConverging State = "converging"
	StateDegraded   State = "degraded"
	StatePartial    State = "partial"
	StateIdle       State = "idle"
	StateEnforced   State = "enforced"
)

// States lists them all.
var States = []State{StateConverging, StateDegraded, StatePartial, StateIdle, StateEnforced}

// State sums up what the hosts have reported.
func (s *Spec) State(qps Counts, hosts HostCounts) State {
	switch {
	case hosts.Waiting > 0:
		return StateConverging
	case hosts.Disconnected > 0, hosts.Unverified > 0, qps.Rejected > 0, qps.Failing > 0, qps.AwaitingRoom > 0, qps.Unsupported > 0 && !s.AllowPartial:
		return StateDegraded
	case qps.Unsupported > 0:
		return StatePartial
	case qps.Won() == 0:
		return StateIdle
	}
	return StateEnforced
}
