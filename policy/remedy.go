package policy

// RemedyAction is the kind of a Remedy, for programs to branch on. A later release may add kinds.
type RemedyAction string

// The things that a user may be advised to do.
const (
	RemedyTurnOn      RemedyAction = "turn_on"      // Set the flag that Field names.
	RemedyNameLabel   RemedyAction = "name_label"   // Give a label's key in Field.
	RemedyDropBurst   RemedyAction = "drop_burst"   // Leave out the burst and the packet size.
	RemedyShareRate   RemedyAction = "share_rate"   // Use the scope device or fleet.
	RemedyLimitEachQP RemedyAction = "limit_each"   // Use the scope qp.
	RemedyEndLater    RemedyAction = "end_later"    // Give the policy a later end, or none.
	RemedyAcceptLess  RemedyAction = "accept_less"  // Set clamp or allow_partial.
	RemedyReplace     RemedyAction = "replace"      // Repeat the write with replace.
	RemedyLookInList  RemedyAction = "look_in_list" // Find the right name at Route.
)

// Remedy is the advice in a message, as data. A message gives its advice in the API's terms. A form or a
// command line, where the same thing is done in another way, can put its own words in the place of Text.
type Remedy struct {
	Action RemedyAction `json:"action" validate:"required"`
	// Text is the part of the message that gives the advice.
	Text string `json:"text" validate:"required" example:"set clamp"`
	// Field is the field or parameter to set, for turn_on and name_label.
	Field string `json:"field,omitempty" example:"clamp"`
	// Route is the list to read, for look_in_list.
	Route string `json:"route,omitempty"`
	// Collection says what Route lists, such as "policies". It is left out where Route lists only one host's or device's.
	Collection string `json:"collection,omitempty"`
	// Policy names the policy whose revisions Route lists.
	Policy string `json:"policy,omitempty"`
}

// Error returns Text. A Remedy is an error so that a message can take it with %w, and errors.As can find it there.
func (r *Remedy) Error() string { return r.Text }

// The remedies for the faults that Normalize finds.
var (
	setMatchAll = &Remedy{Action: RemedyTurnOn, Field: "match_all", Text: `set "match_all": true`}
	nameShareBy = &Remedy{Action: RemedyNameLabel, Field: "share_by", Text: `name it, as in "share_by": "tenant"`}
	dropBurst   = &Remedy{Action: RemedyDropBurst, Text: "set them to 0"}
	shareRate   = &Remedy{Action: RemedyShareRate, Text: "share it with scope device or fleet"}
	makeBudget  = &Remedy{Action: RemedyShareRate, Text: "set scope to device or fleet"}
	limitEachQP = &Remedy{Action: RemedyLimitEachQP, Text: "use scope qp"}
)
