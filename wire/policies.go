package wire

import (
	"time"

	"qpacer/policy"
	"qpacer/rdma"
)

// How many policies can be stored: the operators', one tenant's, all tenants' together, and in all.
const (
	MaxPolicies          = 10_000
	MaxPoliciesPerTenant = 20
	MaxTenantPolicies    = 10_000
	MaxStoredPolicies    = MaxPolicies + MaxTenantPolicies
)

// Policy is a policy as the API takes and gives it. Writes ignore the fields that only the server
// sets, so an answer can be sent back.
type Policy struct {
	policy.Spec
	// TTL, in a write, sets expires_at that long from now.
	TTL string `json:"ttl,omitempty" example:"2h"`
	// Revision grows with each change, and is the ETag. All policies draw on one sequence.
	Revision int64         `json:"revision,omitempty" readonly:"true" example:"7"`
	Status   *PolicyStatus `json:"status,omitempty" readonly:"true"`
	// Plan, in the answer to a write, is what the write was expected to do.
	Plan *Plan `json:"plan,omitempty" readonly:"true"`
	// Deleted is there in the list of deleted policies.
	Deleted *Removal `json:"deleted,omitempty" readonly:"true"`
	// Warnings are the plan's.
	Warnings []string `json:"warnings,omitempty" readonly:"true"`
}

// PolicyStatus is what the hosts have reported of a policy.
type PolicyStatus struct {
	// State is the first of these that holds: converging (a host has yet to report), degraded (a host is cut
	// off, or a limit does not hold), partial (an unsupported QP is allowed), idle (it wins no QP), enforced.
	State policy.State      `json:"state"`
	QPs   policy.Counts     `json:"qps"`
	Hosts policy.HostCounts `json:"hosts"`
	// LingeringQPs no longer match the policy, but keep its limit, as their device has not taken the change. The holders name them.
	LingeringQPs int `json:"lingering_qps"`
	// Unreadable, if present, says why the stored policy cannot be read. It then limits nothing, and only its name and owner are shown.
	Unreadable string `json:"unreadable,omitempty"`
	// BudgetStatus is there for a budget only.
	*BudgetStatus
}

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

// Changes counts the QPs whose limit would change. A share of a budget is compared as it would be if all QPs were
// busy, before and after. Where that is the same, it is compared at the present load.
type Changes struct {
	Lowered int `json:"lowered"`
	Raised  int `json:"raised"`
	Lifted  int `json:"lifted"`
	// LoweredByLoad and RaisedByLoad are those of the lowered and the raised that another load might leave as they are.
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
	// Source sets apart devices with no agent, for which the status is what they could do.
	Source  rdma.Source `json:"source"`
	QPs     int         `json:"qps"`
	Devices int         `json:"devices"`
	// QPTypes are the types that such a device could limit under the policy.
	QPTypes []rdma.QPType `json:"qp_types"`
	// Examples are a few of the devices, as HOST/DEVICE.
	Examples []string `json:"examples"`
	// Winners, for QPs that are overridden, are up to ten of the policies that win them.
	Winners []string `json:"winners,omitempty"`
	// Message says it all in a sentence, with what to do.
	Message string `json:"message"`
}

// Apply is a set of policies to store, all or none.
type Apply struct {
	Policies []Policy `json:"policies" validate:"required"`
	// Owner becomes the owner of each policy.
	Owner string `json:"owner" example:"git"`
	// Prune deletes the owner's other policies.
	Prune bool `json:"prune"`
}

// Applied is the answer to an Apply, and to the dry run of a delete.
type Applied struct {
	Policies []Policy `json:"policies"`
	Deleted  []string `json:"deleted"`
	Plan     *Plan    `json:"plan"`
	// Holders, after pruning, may still hold the limits of the owner's policies that this or an earlier write removed. It lists 1,000 at most.
	Holders []Holder `json:"holders,omitempty"`
}

// Revision is a policy as it once was.
type Revision struct {
	policy.Spec
	Revision  int64     `json:"revision" example:"7"`
	CreatedAt time.Time `json:"created_at" format:"date-time"`
	Actor     string    `json:"actor" example:"admin"`
	// Unreadable, if present, says why the stored revision cannot be read.
	Unreadable string `json:"unreadable,omitempty"`
}

// Rollback names the revision to go back to.
type Rollback struct {
	// Revision, if left out, is the one before the present, or the last of a deleted policy.
	Revision *int64 `json:"revision,omitempty"`
}
