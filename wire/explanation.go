package wire

import "qpacer/policy"

// Bottleneck is what holds a QP back.
type Bottleneck string

// The bottlenecks. Link and State may be the QP's own or its peer's. Unknown is where the data does not tell.
const (
	OwnShaper  Bottleneck = "own_shaper"  // The QP sends at its limit.
	PeerShaper Bottleneck = "peer_shaper" // The QP at the other end sends at its limit.
	Link       Bottleneck = "link"        // A link is full.
	State      Bottleneck = "state"       // A QP is in a state in which it cannot send.
	Nothing    Bottleneck = "nothing"     // The QP could send more.
	Unknown    Bottleneck = "unknown"
)

// Explanation says why a QP has the limit that it has, and what holds it back.
type Explanation struct {
	QP QP `json:"qp"`
	// Policies are those that match the QP, caps before budgets, by precedence. One cap wins, and every budget holds.
	Policies   []Candidate `json:"policies"`
	HeldBackBy Bottleneck  `json:"held_back_by"`
	// Peer is the QP at the other end, where qpacer knows it.
	Peer *QP `json:"peer,omitempty"`
	// Message says what holds the QP back in a sentence.
	Message string `json:"message"`
}

// Candidate is a policy that matches a QP, and how it fares there.
type Candidate struct {
	policy.Standing
	Priority int32        `json:"priority"`
	Rate     string       `json:"rate" example:"5Gbps"`
	Scope    policy.Scope `json:"scope"`
	// Per and ShareBy are a budget's, where it has them.
	Per     string `json:"per,omitempty"`
	ShareBy string `json:"share_by,omitempty"`
	Won     bool   `json:"won"`
	// Why says why the policy won or lost the QP.
	Why string `json:"why"`
	// Binds is set on the budget whose share is the QP's limit. None has it where a cap, the application or the device allows less.
	Binds bool `json:"binds,omitempty"`
	// Pool and Share are the QP's values of a budget's per and share_by labels.
	Pool  string `json:"pool,omitempty"`
	Share string `json:"share,omitempty"`
	// Budget is there for a budget only.
	Budget *BudgetStatus `json:"budget,omitempty"`
}
