package wire

import (
	"qpacer/policy"
	"qpacer/rdma"
)

// Plan is what a change is expected to do. It is exact for capabilities, and an estimate for free
// shapers and for a budget's shares.
type Plan struct {
	// Accepted is false where the write is refused.
	Accepted bool `json:"accepted"`
	// QPs and Changes leave out devices with no agent, as a policy's status does.
	QPs      policy.Counts `json:"qps"`
	Changes  Changes       `json:"changes"`
	Traffic  Traffic       `json:"traffic"`
	Groups   []Group       `json:"groups"`
	Warnings []string      `json:"warnings"`
	// Budgets says how each budget in the change would be shared.
	Budgets []BudgetPlan `json:"budgets,omitempty"`
}

// Changes counts the QPs whose limit would change. Under a budget, a QP's limit moves with the load. So the plan first
// compares the limits that it would have before and after if all QPs were busy. If those are equal, it compares them at the present load.
type Changes struct {
	Lowered int `json:"lowered"`
	Raised  int `json:"raised"`
	// Lifted counts the QPs that have a limit, and would have none.
	Lifted int `json:"lifted"`
	// LoweredByLoad and RaisedByLoad count those of the lowered and raised QPs that change only because of the present load.
	LoweredByLoad int `json:"lowered_by_load,omitempty"`
	RaisedByLoad  int `json:"raised_by_load,omitempty"`
}

// Traffic is what a change is expected to do to the QPs whose limit it changes.
type Traffic struct {
	QPs int `json:"qps"`
	// MeasuredQPs are those that the two sums cover. The sums are null if there are QPs and none is measured.
	MeasuredQPs int `json:"measured_qps"`
	// BeforeKbps is what they send now.
	BeforeKbps *rdma.Kbps `json:"before_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// AfterKbps is the most that they would send, if their demand stays as it is.
	AfterKbps *rdma.Kbps `json:"after_kbps" swaggertype:"integer" extensions:"x-nullable"`
}

// Group is the QPs on which a policy has one status and reason, on one model of device.
type Group struct {
	policy.Standing
	// Mechanism says what holds the limit, where one has been set.
	Mechanism policy.Mechanism `json:"mechanism,omitempty"`
	Model     string           `json:"model" example:"bnxt-p7"`
	// Source is where the devices are known from. For devices with no agent, the status is what they could do with one.
	Source  rdma.Source `json:"source"`
	QPs     int         `json:"qps"`
	Devices int         `json:"devices"`
	// QPTypes are the types of QP that a device with no agent could limit under the policy.
	QPTypes []rdma.QPType `json:"qp_types"`
	// Examples are a few of the devices, as HOST/DEVICE.
	Examples []string `json:"examples"`
	// Winners, for QPs that are overridden, are up to ten of the policies that win them.
	Winners []string `json:"winners,omitempty"`
	// Message says in a sentence what becomes of these QPs, why, and what to do.
	Message string `json:"message"`
}
