package wire

import (
	"time"

	"qpacer/policy"
)

// These limits say how many policies can be stored: the operators', one tenant's, all tenants' together, and in all.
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
	// Deleted, in the list of deleted policies, says when and how the policy went.
	Deleted *Removal `json:"deleted,omitempty" readonly:"true"`
	// Warnings repeats the plan's warnings.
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

// Removal says how a policy came to be gone.
type Removal struct {
	Time time.Time `json:"time" format:"date-time"`
	// Actor names the token that deleted it, or is "qpacer" for an expiry.
	Actor   string `json:"actor" example:"admin"`
	Expired bool   `json:"expired"`
	// HeldBy counts the hosts that may still hold the policy's limit.
	HeldBy int `json:"held_by"`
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
	// Holders, after pruning, are the hosts that may still hold the limit of a policy of the owner's that this or an earlier write removed. It lists 1,000 at most.
	Holders []Holder `json:"holders,omitempty"`
}

// Revision is a policy as one write left it.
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
