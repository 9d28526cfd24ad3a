package rules

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// subject is the labels of a device or a QP, with its reserved keys.
type subject interface {
	Lookup(key string) (string, bool)
	keys() iter.Seq[string]
}

// selector is a conjunction, with all that its terms say of one key folded into one condition. So
// a match costs no more than the subject has labels, however long the selector is. The conditions that
// need their label come first, and then the others, each in the order of their keys. The empty selector
// matches everything.
type selector []condition

// condition is all that a selector says of one key.
type condition struct {
	key string
	// needed and barred say that the label must, or must not, be there.
	needed, barred bool
	// allowed, unless it is nil, and denied are sorted.
	allowed, denied []string
	// between, unless it is nil, bounds the value as a whole number.
	between *bounds
}

// Key is the label that the condition looks at.
func (c *condition) Key() string { return c.key }

// fold makes a selector of some terms.
func fold(terms []labels.Requirement) (s selector) {
	slices.SortFunc(terms, func(a, b labels.Requirement) int { return strings.Compare(a.Key(), b.Key()) })
	for i := range terms {
		if i == 0 || terms[i].Key() != terms[i-1].Key() {
			s = append(s, condition{key: terms[i].Key()})
		}
		s[len(s)-1].add(&terms[i])
	}

	for i := range s {
		slices.Sort(s[i].allowed)
		slices.Sort(s[i].denied)
	}
	optional := func(c condition) int {
		if c.needed {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(s, func(a, b condition) int { return optional(a) - optional(b) })
	return slices.Clip(s)
}

// add narrows the condition by one more term on its key.
func (c *condition) add(term *labels.Requirement) {
	values := term.ValuesUnsorted()
	switch operator := term.Operator(); operator {
	case selection.NotIn, selection.NotEquals:
		c.denied = append(c.denied, values...)
	case selection.DoesNotExist:
		c.barred = true
	case selection.Exists:
		c.needed = true
	case selection.In, selection.Equals, selection.DoubleEquals:
		if c.allowed != nil {
			values = slices.DeleteFunc(c.allowed, func(value string) bool { return !slices.Contains(values, value) })
		}
		c.needed = true
		c.allowed = values
	case selection.GreaterThan, selection.LessThan:
		bound, _ := strconv.ParseInt(values[0], 10, 64) // the parser has checked it
		c.needed = true
		c.between = cmp.Or(c.between, &bounds{0, math.MaxInt64})
		c.between.narrow(operator, bound)
	}
}

// bounds are inclusive, and hold nothing once lowest is above highest.
type bounds struct{ lowest, highest int64 }

func (b *bounds) narrow(operator selection.Operator, bound int64) {
	switch {
	case operator == selection.LessThan:
		b.highest = min(b.highest, bound-1) // a label's value has no sign, so this cannot wrap
	case bound == math.MaxInt64:
		b.highest = -1
	default:
		b.lowest = max(b.lowest, bound+1)
	}
}

// holds reports whether a label with this value, or its absence, meets the condition.
func (c *condition) holds(value string, present bool) bool {
	if !present {
		return !c.needed
	}
	_, listed := slices.BinarySearch(c.allowed, value)
	allowed := c.allowed == nil || listed
	_, denied := slices.BinarySearch(c.denied, value)
	if c.barred || denied || !allowed {
		return false
	}
	if c.between == nil {
		return true
	}
	number, err := strconv.ParseInt(value, 10, 64)
	return err == nil && c.between.lowest <= number && number <= c.between.highest
}

// fewConditions is as many as are quicker to try in turn than to search.
const fewConditions = 8

// matches tries the conditions in order. If many that need no label are left, it goes by the subject's labels instead.
func (s selector) matches(of subject) bool {
	for len(s) > 0 && (s[0].needed || len(s) <= fewConditions) {
		if !s[0].holds(of.Lookup(s[0].key)) {
			return false
		}
		s = s[1:]
	}
	return len(s) == 0 || s.tolerates(of)
}

// tolerates reports whether none of the subject's labels fails a condition. No condition of s may need its label.
func (s selector) tolerates(of subject) bool {
	for key := range of.keys() {
		i, found := sort.Find(len(s), func(i int) int { return strings.Compare(key, s[i].key) })
		if found && !s[i].holds(of.Lookup(key)) {
			return false
		}
	}
	return true
}
