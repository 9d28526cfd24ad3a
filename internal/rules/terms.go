package rules

// Term is one of a selector's comma-separated parts.
type Term struct {
	// Key is the label that it looks at, and Text a selector of it alone.
	Key, Text string
}

// Terms splits a selector. One that cannot be read has none.
func Terms(selector string) (terms []Term) {
	requirements, _ := parseSelector(selector)
	for _, requirement := range requirements {
		terms = append(terms, Term{Key: requirement.Key(), Text: requirement.String()})
	}
	return terms
}
