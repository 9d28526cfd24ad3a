package policy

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

// Add adds other counts to c.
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
	counts := [...]struct {
		status Status
		qps    int
	}{
		{Enforced, c.Enforced}, {Exempt, c.Exempt}, {Pending, c.Pending},
		{Unsupported, c.Unsupported}, {Rejected, c.Rejected}, {Overridden, c.Overridden},
	}
	for _, count := range counts {
		if !yield(count.status, count.qps) {
			return
		}
	}
}

// HostCounts are the hosts that a policy selects, and those that were sent it and have not confirmed a set without it.
type HostCounts struct {
	Acknowledged int `json:"acknowledged"`
	Waiting      int `json:"waiting"`
	Disconnected int `json:"disconnected"`
	// Maintenance counts the hosts that are away for maintenance. They and their QPs count nowhere else.
	Maintenance int `json:"maintenance"`
	// Unverified hosts are connected, but vouch for nothing: their name is contested, what is stored of them cannot be read,
	// or they hold another database's policies.
	Unverified int `json:"unverified"`
}

// All counts the hosts, apart from those that are away for maintenance.
func (c HostCounts) All() int { return c.Acknowledged + c.Waiting + c.Disconnected + c.Unverified }

// State sums up a policy across the fleet.
type State string

// The states. The first that holds is the policy's.
const (
	StateConverging State = "converging" // A host has yet to report.
	StateDegraded   State = "degraded"   // A host is cut off or unverified, or a limit does not hold.
	StatePartial    State = "partial"    // Some QPs cannot be limited, and the policy allows that.
	StateIdle       State = "idle"       // The policy wins no QP.
	StateEnforced   State = "enforced"   // Nothing above holds.
)

// States lists every state.
var States = []State{StateConverging, StateDegraded, StatePartial, StateIdle, StateEnforced}

// State sums up what the hosts have reported.
func (s *Spec) State(qps Counts, hosts HostCounts) State {
	hostsInDoubt := hosts.Disconnected > 0 || hosts.Unverified > 0
	limitsNotHeld := qps.Rejected > 0 || qps.Failing > 0 || qps.AwaitingRoom > 0
	partialNotAllowed := qps.Unsupported > 0 && !s.AllowPartial

	switch {
	case hosts.Waiting > 0:
		return StateConverging
	case hostsInDoubt, limitsNotHeld, partialNotAllowed:
		return StateDegraded
	case qps.Unsupported > 0:
		return StatePartial
	case qps.Won() == 0:
		return StateIdle
	}
	return StateEnforced
}
