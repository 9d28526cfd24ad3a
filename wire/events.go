package wire

import "time"

// EventKind says what an Event tells of.
type EventKind string

// The kinds of event. The first five are the audit log's actions.
const (
	PolicyCreated      EventKind = "policy.create"
	PolicyUpdated      EventKind = "policy.update"
	PolicyDeleted      EventKind = "policy.delete"
	PolicyExpired      EventKind = "policy.expire"
	PolicyRolledBack   EventKind = "policy.rollback"
	PolicyStateChanged EventKind = "policy.state"
	FindingRaised      EventKind = "finding.raised"
	FindingCleared     EventKind = "finding.cleared"
)

// EventKinds lists every kind of event.
var EventKinds = []EventKind{PolicyCreated, PolicyUpdated, PolicyDeleted, PolicyExpired, PolicyRolledBack, PolicyStateChanged, FindingRaised, FindingCleared}

// Event is something that happened to a policy, a host or a device. The names that do not apply are "".
type Event struct {
	Time   time.Time `json:"time" format:"date-time"`
	Kind   EventKind `json:"kind"`
	Host   string    `json:"host" example:"gpu-1"`
	Device string    `json:"device" example:"bnxt_re0"`
	Policy string    `json:"policy" example:"train"`
	// Code is the finding's code, or the policy's new state.
	Code string `json:"code,omitempty" example:"degraded"`
	// Actor names the token that changed the policy, or is "qpacer" for an expiry.
	Actor  string `json:"actor,omitempty" example:"admin"`
	Detail string `json:"detail"`
}
