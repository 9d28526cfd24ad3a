package cli

import (
	"fmt"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/wire"
)

// writeNote passes on what the server says of an empty answer.
func (r *remote) writeNote(note string) {
	if note != "" {
		r.stderr.Printf("Note: %s.\n", note)
	}
}

// keepingNote is a list that also stores its note, for those who take only its items.
func keepingNote[T any](list pages[T], note *string) pages[T] {
	return func(page client.Page) (wire.List[T], error) {
		got, err := list(page)
		*note = got.Note
		return got, err
	}
}

// heldNamed is how many of the removed policies that are still held get a warning each.
const heldNamed = 10

// warnOfHeld keeps a list of policies from passing for all the limits that are in force.
func (r *remote) warnOfHeld(owner string) error {
	held, err := r.api.HeldPolicies(r.ctx, owner, client.Page{Limit: heldNamed})
	var warnings []string
	for _, p := range held.Items {
		warnings = append(warnings, fmt.Sprintf(`policy %s is gone, but its limit of %s may still be held: "qpacer get holders %[1]s" names the hosts.`, p.Name, p.Rate))
	}
	if held.Next != "" {
		warnings = append(warnings, `there are more such: "qpacer get policies --deleted" lists them.`)
	}
	writeWarnings(r.stderr, warnings)
	return err
}

// termsTable says what a report's policies were when they last governed its QPs.
func termsTable(items []wire.Series) *terminal.Table {
	table := terminal.NewTable("POLICY", "RATE", "SCOPE", "PRIORITY", "ENDED")
	for _, s := range items {
		if s.Terms != nil {
			table.Row(s.Value, s.Terms.Rate, s.Terms.Scope, s.Terms.Priority, ending(s.Terms))
		}
	}
	return table
}

func ending(terms *wire.Terms) string {
	switch {
	case terms.Ended == nil:
		return ""
	case terms.Expired:
		return "expired " + localTime(*terms.Ended)
	}
	return "deleted " + localTime(*terms.Ended)
}
