package wire

import (
	"cmp"
	"time"

	"qpacer/policy"
	"qpacer/rdma"
)

// Fleet is the size of the fleet.
type Fleet struct {
	Hosts          int `json:"hosts"`
	HostsConnected int `json:"hosts_connected"`
	// HostsWithoutAgent have only imported or declared devices, so none of them is expected to connect.
	HostsWithoutAgent int `json:"hosts_without_agent"`
	Devices           int `json:"devices"`
	QPs               int `json:"qps"`
}

// HostsWithAgent is how many hosts should be connected.
func (f Fleet) HostsWithAgent() int { return f.Hosts - f.HostsWithoutAgent }

// Host is a machine with RDMA devices.
type Host struct {
	Name string `json:"name" example:"gpu-1"`
	// Labels are the operator's over the host's own.
	Labels    rdma.Labels `json:"labels" swaggertype:"object,string"`
	Connected bool        `json:"connected"`
	// Maintenance means that while the host is away it degrades nothing, and budgets charge it nothing.
	Maintenance bool `json:"maintenance"`
	// LastSeen is null for a host whose agent has never connected.
	LastSeen *time.Time `json:"last_seen" format:"date-time" extensions:"x-nullable"`
	Devices  int        `json:"devices"`
	QPs      int        `json:"qps"`
	// Plan comes with the answer to a write.
	Plan *Plan `json:"plan,omitempty"`
}

// Device is an RDMA device. A write ignores the fields that only the server sets.
type Device struct {
	Host string `json:"host" readonly:"true" example:"gpu-1"`
	// Device has the operator's labels over the device's own, without its host's.
	rdma.Device
	// Source is simulated or observed where an agent reports the device, else imported or declared.
	Source    rdma.Source `json:"source" readonly:"true"`
	Connected bool        `json:"connected" readonly:"true"`
	// Maintenance is its host's.
	Maintenance bool `json:"maintenance" readonly:"true"`
	// Missing is set once the host's agent no longer finds the device.
	Missing    bool      `json:"missing" readonly:"true"`
	ObservedAt time.Time `json:"observed_at" readonly:"true" format:"date-time"`
	QPs        int       `json:"qps" readonly:"true"`
	// SlotsUsed is how many shapers or rate-table entries are in use.
	SlotsUsed int `json:"slots_used" readonly:"true"`
	// Findings, in a list of devices, are those of the device and of its whole host, the critical ones first.
	Findings []FindingCode `json:"findings,omitempty" readonly:"true"`
	// Plan comes with the answer to a write.
	Plan *Plan `json:"plan,omitempty" readonly:"true"`
}

// Severity is that of the device's worst finding, or "" if it has none.
func (d Device) Severity() Severity {
	if len(d.Findings) == 0 {
		return ""
	}
	return d.Findings[0].Severity()
}

// HostChange is a host's PATCH. It needs at least one of its fields.
type HostChange struct {
	// Labels maps each key to its new value, or to null to remove it. They outlast and override what the host reports.
	Labels rdma.LabelPatch `json:"labels,omitzero" swaggertype:"object"`
	// Maintenance, while true, lets the host be away without degrading a policy or holding a part of a budget.
	Maintenance *bool `json:"maintenance,omitempty"`
}

// Imported is the answer to an import.
type Imported struct {
	Devices  []Device `json:"devices"`
	Warnings []string `json:"warnings"`
	// Plan says which of the present policies each device could enforce.
	Plan *Plan `json:"plan"`
}

// QP is a queue pair, its limit and its traffic.
type QP struct {
	Host   string `json:"host" example:"gpu-1"`
	Device string `json:"device" example:"bnxt_re0"`
	rdma.QP
	// TxKbps and RxKbps include headers, and are null until measured and while the QP is stale.
	TxKbps *rdma.Kbps `json:"tx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	RxKbps *rdma.Kbps `json:"rx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// LinkTxKbps is what leaves by the QP's link, where that is not tx_kbps: the pacer counts a READ's data for the reader.
	LinkTxKbps *rdma.Kbps `json:"link_tx_kbps,omitempty" swaggertype:"integer"`
	// Estimated is set where those rates come from counts of packets, as on a real host.
	Estimated bool `json:"estimated"`
	// Stale is set while the QP's host is cut off.
	Stale  bool          `json:"stale"`
	Shaper policy.Shaper `json:"shaper"`
}

// Usage is the traffic of the QPs that have one value of a label.
type Usage struct {
	// Value is "" for QPs without the label.
	Value string `json:"value" example:"train"`
	QPs   int    `json:"qps"`
	// TxKbps and RxKbps are sums over the MeasuredQPs, and null if there are none.
	TxKbps      *rdma.Kbps `json:"tx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	RxKbps      *rdma.Kbps `json:"rx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	MeasuredQPs int        `json:"measured_qps"`
	// Estimated is set if some of those QPs' rates are.
	Estimated bool `json:"estimated"`
	// StaleQPs are on hosts that are cut off or unverified. They are not measured, and their limits are as last reported.
	StaleQPs int `json:"stale_qps"`
	// LimitedQPs have a limit in force, and LimitKbps is the sum of those limits.
	LimitedQPs int       `json:"limited_qps"`
	LimitKbps  rdma.Kbps `json:"limit_kbps" swaggertype:"integer"`
	// ResidualQPs are those of LimitedQPs that what is left of a lifted limit holds back.
	ResidualQPs int `json:"residual_qps"`
}

// Add counts other QPs in.
func (u *Usage) Add(other Usage) {
	u.TxKbps = sumOfKnown(u.TxKbps, other.TxKbps)
	u.RxKbps = sumOfKnown(u.RxKbps, other.RxKbps)
	u.QPs += other.QPs
	u.MeasuredQPs += other.MeasuredQPs
	u.Estimated = u.Estimated || other.Estimated
	u.StaleQPs += other.StaleQPs
	u.LimitedQPs += other.LimitedQPs
	u.LimitKbps += other.LimitKbps
	u.ResidualQPs += other.ResidualQPs
}

// Comparable reports whether TxKbps and LimitKbps are both sums over all the QPs.
func (u Usage) Comparable() bool { return u.MeasuredQPs == u.QPs && u.LimitedQPs == u.QPs }

func sumOfKnown(a, b *rdma.Kbps) *rdma.Kbps {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}

// Bottleneck is what holds a QP back.
type Bottleneck string

// The bottlenecks. Link and State may be the QP's own or its peer's. Unknown is where the data does not tell.
const (
	OwnShaper  Bottleneck = "own_shaper"
	PeerShaper Bottleneck = "peer_shaper"
	Link       Bottleneck = "link"
	State      Bottleneck = "state"
	Nothing    Bottleneck = "nothing"
	Unknown    Bottleneck = "unknown"
)

// Explanation says why a QP has the limit that it has, and what holds it back.
type Explanation struct {
	QP QP `json:"qp"`
	// Policies are those that match, caps before budgets, by precedence. One cap wins, and every budget holds.
	Policies   []Candidate `json:"policies"`
	HeldBackBy Bottleneck  `json:"held_back_by"`
	// Peer is the QP at the other end, where qpacer knows it.
	Peer *QP `json:"peer,omitempty"`
	// Message says what holds the QP back in a sentence.
	Message string `json:"message"`
}

// Candidate is a policy that matches a QP.
type Candidate struct {
	policy.Standing
	Priority int32        `json:"priority"`
	Rate     string       `json:"rate" example:"5Gbps"`
	Scope    policy.Scope `json:"scope"`
	// Per and ShareBy are a budget's, where it has them.
	Per     string `json:"per,omitempty"`
	ShareBy string `json:"share_by,omitempty"`
	Won     bool   `json:"won"`
	// Why says why it won or lost.
	Why string `json:"why"`
	// Binds is set on the budget whose share is the QP's limit. None has it where a cap, the application or the device allows less.
	Binds bool `json:"binds,omitempty"`
	// Pool and Share are the QP's values of a budget's per and share_by labels.
	Pool  string `json:"pool,omitempty"`
	Share string `json:"share,omitempty"`
	// Budget is there for a budget only.
	Budget *BudgetStatus `json:"budget,omitempty"`
}

// FindingCode is the kind of a Finding.
type FindingCode string

// The findings.
const (
	OverLimit           FindingCode = "over_limit"
	CountersStuck       FindingCode = "counters_stuck"
	CounterSaturated    FindingCode = "counter_saturated"
	SlotsLow            FindingCode = "slots_low"
	HostDisconnected    FindingCode = "host_disconnected"
	DuplicateHost       FindingCode = "duplicate_host"
	AgentOutdated       FindingCode = "agent_outdated"
	ForeignPolicies     FindingCode = "foreign_policies"
	UnreadableRecord    FindingCode = "unreadable_record"
	DatabaseUnwritable  FindingCode = "database_unwritable"
	ReportTooLarge      FindingCode = "report_too_large"
	UnlimitedTraffic    FindingCode = "unlimited_traffic"
	DeviceMissing       FindingCode = "device_missing"
	DeviceFailing       FindingCode = "device_failing"
	ProcessStalled      FindingCode = "process_stalled"
	DeviceReset         FindingCode = "device_reset"
	ResidualLimit       FindingCode = "residual_limit"
	CapabilitiesChanged FindingCode = "capabilities_changed"
	BudgetUnderused     FindingCode = "budget_underused"
)

// FindingCodes lists them all.
var FindingCodes = []FindingCode{
	OverLimit, DeviceFailing, HostDisconnected, DuplicateHost, AgentOutdated, ForeignPolicies, UnreadableRecord, DatabaseUnwritable,
	ReportTooLarge, UnlimitedTraffic,
	CountersStuck, CounterSaturated, SlotsLow, DeviceMissing, ProcessStalled, DeviceReset, ResidualLimit, CapabilitiesChanged, BudgetUnderused,
}

// Severity is how soon a finding needs someone.
type Severity string

// The severities. A critical finding means that a limit does not hold, or may not.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
)

// Severities lists them all.
var Severities = []Severity{Critical, Warning}

// Severity returns how much findings of this kind matter.
func (c FindingCode) Severity() Severity {
	if c == OverLimit || c == DeviceFailing || c == HostDisconnected || c == DuplicateHost || c == AgentOutdated || c == ForeignPolicies || c == UnreadableRecord || c == DatabaseUnwritable || c == ReportTooLarge || c == UnlimitedTraffic {
		return Critical
	}
	return Warning
}

// Finding is something wrong with a host or device. It goes when its cause does.
type Finding struct {
	Code     FindingCode `json:"code"`
	Severity Severity    `json:"severity"`
	Since    time.Time   `json:"since" format:"date-time"`
	Host     string      `json:"host" example:"gpu-1"`
	// Device is "" for a finding about the host.
	Device string `json:"device" example:"bnxt_re0"`
	Detail string `json:"detail"`
}

// Health is the answer of a health check that passes.
type Health struct {
	Status string `json:"status" example:"ok"`
}
