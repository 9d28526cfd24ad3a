package wire

import "qpacer/rdma"

// BudgetStatus is how much of a budget is handed out and used. Its figures are sums over its pools.
type BudgetStatus struct {
	// Pools counts the pools that have QPs. There is a pool for each value of per, and with scope device for each device.
	Pools int `json:"pools"`
	// BudgetKbps is the rate, times the pools.
	BudgetKbps rdma.Kbps `json:"budget_kbps" swaggertype:"integer"`
	// GrantedKbps is what hosts are charged for; with scope device, the sum of the limits in force.
	GrantedKbps rdma.Kbps `json:"granted_kbps" swaggertype:"integer"`
	// UsedKbps is what the measured QPs of connected hosts sent in their last report interval. It is null if the budget has QPs and none is measured.
	UsedKbps *rdma.Kbps `json:"used_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// StaleQPs are on hosts that are cut off, drained or unverified, so used_kbps leaves out what they send.
	// StaleKbps is the sum of their limits, as last reported.
	StaleQPs  int       `json:"stale_qps"`
	StaleKbps rdma.Kbps `json:"stale_kbps" swaggertype:"integer"`
	// OvercommitKbps is by how much the limits may exceed the pools' rates: minimums that do not fit, or a lowered
	// budget that a host has yet to confirm. It is null while some host may have QPs with no limit, or an unknown one.
	OvercommitKbps *rdma.Kbps `json:"overcommit_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// UnmeasuredQPs have hosts that cannot see their traffic. They count as busy, so what they get is split evenly and not by demand.
	UnmeasuredQPs int `json:"unmeasured_qps"`
	// FrozenByHosts counts the hosts that have been away since the database was restored. No grant rises until each is back or in maintenance.
	FrozenByHosts int `json:"frozen_by_hosts"`
}

// Pool is the QPs of one pool of a budget that have one value of its share_by label.
type Pool struct {
	// Host and Device are there with scope device.
	Host   string `json:"host,omitempty"`
	Device string `json:"device,omitempty"`
	// Pool is the value of the per label, and Share that of share_by. Each is "" for QPs without that label, and "*" for those past the limit on pools.
	Pool  string `json:"pool" example:"r1"`
	Share string `json:"share" example:"train"`
	QPs   int    `json:"qps"`
	// GrantedKbps is what hosts are charged for these QPs; with scope device, the sum of their limits.
	GrantedKbps rdma.Kbps `json:"granted_kbps" swaggertype:"integer"`
	// UsedKbps is null if none of them is measured.
	UsedKbps *rdma.Kbps `json:"used_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// StaleQPs are on hosts that are cut off, drained or unverified, so used_kbps leaves out what they send. A drained host's are not among qps.
	StaleQPs int `json:"stale_qps"`
}

// HostGrant is one host's part of a budget, over all its pools.
type HostGrant struct {
	Host        string `json:"host" example:"gpu-1"`
	Connected   bool   `json:"connected"`
	Maintenance bool   `json:"maintenance"`
	QPs         int    `json:"qps"`
	// GrantedKbps is what the host may hand out; with scope device, the rate times its pools. A host that is away may not have
	// heard of a lower grant, so for it this is its charge.
	GrantedKbps rdma.Kbps `json:"granted_kbps" swaggertype:"integer"`
	// ChargedKbps is the highest grant that the host may still hold. While it is away, that shrinks with a lowered budget, and is 0 in maintenance.
	ChargedKbps rdma.Kbps `json:"charged_kbps" swaggertype:"integer"`
	// InForceKbps is the sum of its QPs' limits, as last reported.
	InForceKbps rdma.Kbps `json:"in_force_kbps" swaggertype:"integer"`
	// UsedKbps is null if none of its QPs is measured, as while it is away.
	UsedKbps *rdma.Kbps `json:"used_kbps" swaggertype:"integer" extensions:"x-nullable"`
}

// HoldsMore reports whether the host's limits add up to over 1% more than its grant.
func (g HostGrant) HoldsMore() bool { return g.InForceKbps*100 > g.GrantedKbps*101 }

// BudgetPlan is how a budget would be shared if all its QPs were busy. It counts the QPs of connected hosts.
type BudgetPlan struct {
	Policy string `json:"policy"`
	QPs    int    `json:"qps"`
	BudgetStatus
	// MinShareKbps and MaxShareKbps allow for every other budget and cap.
	MinShareKbps rdma.Kbps `json:"min_share_kbps" swaggertype:"integer"`
	MaxShareKbps rdma.Kbps `json:"max_share_kbps" swaggertype:"integer"`
}
