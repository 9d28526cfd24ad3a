package web

import (
	"strconv"

	"qpacer/internal/wording"
	"qpacer/policy"
)

// fact is one field of a policy, as the policy's page lists it.
type fact struct {
	Label, Value string
	// IsWords marks what a user wrote, which the page wraps as text.
	IsWords bool
}

// facts lists the fields of the section wording.More that a policy sets.
func facts(spec policy.Spec) (list []fact) {
	for _, field := range wording.Fields {
		isSet := field.Text(&spec) != "" || field.Kind == wording.Signed
		if field.Section != wording.More || !isSet {
			continue
		}
		value := field.Shown(&spec)
		if field.Kind == wording.Bytes {
			size, _ := strconv.ParseUint(value, 10, 64) // A size that is set is shown as its digits.
			value = english.Sprintf("%d bytes", size)
		}
		list = append(list, fact{Label: field.Label, Value: value, IsWords: field.Kind == wording.Words})
	}
	return list
}
