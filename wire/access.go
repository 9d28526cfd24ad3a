package wire

import (
	"encoding/json"
	"time"
)

// Role is what a token may do.
type Role string

// The roles.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator"
	Admin    Role = "admin"
	Agent    Role = "agent"
	Tenant   Role = "tenant"
)

// Roles lists every role.
var Roles = []Role{Viewer, Operator, Admin, Agent, Tenant}

// Includes reports whether the role may do all that another may.
func (r Role) Includes(other Role) bool {
	switch r {
	case Admin, other:
		return true
	case Operator:
		return other == Viewer
	default:
		return false
	}
}

// Identity is who a token speaks for.
type Identity struct {
	Name string `json:"name" validate:"required" example:"grafana"`
	// Role is viewer (reads and dry runs), operator (also writes), admin (also tokens and audit), agent (the stream only)
	// or tenant (its own QPs and policies).
	Role Role `json:"role" validate:"required"`
	// Hosts, for an agent, names the hosts that it may connect as: patterns such as "gpu-*", separated by commas.
	Hosts string `json:"hosts"`
	// Tenant, for a tenant, is the value of the label tenant that its QPs have.
	Tenant string `json:"tenant,omitempty" example:"vision"`
}

// Token is a token that the server has stored, with the identity that it gives its bearer.
type Token struct {
	Identity
	CreatedAt time.Time `json:"created_at" format:"date-time"`
	// Token is the secret. It is shown once, when it is made.
	Token string `json:"token,omitempty"`
}

// AuditRecord is one entry of the audit log: who changed what, and when.
type AuditRecord struct {
	ID   int64     `json:"id"`
	Time time.Time `json:"time" format:"date-time"`
	// Actor is the name of the token, or "qpacer" for an expiry.
	Actor  string `json:"actor" example:"admin"`
	Action string `json:"action" example:"policy.update"`
	// Resource is the path under /v1.
	Resource string `json:"resource" example:"policies/train"`
	// Before is null for what was created, and After for what was deleted.
	Before json.RawMessage `json:"before" swaggertype:"object" extensions:"x-nullable"`
	After  json.RawMessage `json:"after" swaggertype:"object" extensions:"x-nullable"`
}
