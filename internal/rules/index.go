package rules

import (
	"iter"
	"slices"

	"qpacer/rdma"
)

// matcher finds which of some policies match a class of QPs.
type matcher struct {
	policies []*Policy
	// index is built once enough classes have been tried to pay for it.
	index *index
	tried int
}

// classesWorthAnIndex is about how many classes cost as much to try as building an index.
const classesWorthAnIndex = 8

// matching returns the policies that match, by precedence.
func (m *matcher) matching(class *rdma.Class) (found []*Policy) {
	labels := &rememberedLabels{classLabels: (*classLabels)(class)}
	for p := range m.candidates(class.Labels) {
		if p.qps.matches(labels) && p.reaches(class) {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, ByPrecedence)
	return found
}

// candidates yields, in their order, policies that include all those that match.
func (m *matcher) candidates(labels rdma.LabelSet) iter.Seq[*Policy] {
	if m.tried < classesWorthAnIndex {
		m.tried++
		return slices.Values(m.policies)
	}
	if m.index == nil {
		m.index = newIndex(m.policies)
	}
	return func(yield func(*Policy) bool) {
		for _, at := range m.index.candidates(labels) {
			if !yield(m.policies[at]) {
				return
			}
		}
	}
}

// index finds the policies that may match a class, without trying them all. Most have a term such as
// tenant=a, and only QPs with that label need look at them.
type index struct {
	// byLabel and others hold positions in the list of policies.
	byLabel map[[2]string][]int
	others  []int
}

func newIndex(policies []*Policy) *index {
	ix := &index{byLabel: map[[2]string][]int{}}
	for at, p := range policies {
		key, values := p.qps.required()
		if p.Tenant != "" {
			key = rdma.KeyTenant
			values = []string{p.Tenant}
		}
		for _, value := range values {
			ix.byLabel[[2]string{key, value}] = append(ix.byLabel[[2]string{key, value}], at)
		}
		if values == nil {
			ix.others = append(ix.others, at)
		}
	}
	return ix
}

// candidates returns, in ascending order, the positions of the policies that may match QPs with these labels.
func (ix *index) candidates(labels rdma.LabelSet) []int {
	found := slices.Clip(ix.others)
	for key, value := range labels.All {
		found = append(found, ix.byLabel[[2]string{key, value}]...)
	}
	if len(found) > len(ix.others) {
		slices.Sort(found)
	}
	return slices.Compact(found)
}

// required returns a label that a QP must have, with one of these values, to be selected. They are nil if there is none.
func (s QPSelector) required() (key string, values []string) {
	for i := range s.selector {
		if c := &s.selector[i]; c.key != rdma.KeyType && len(c.allowed) > 0 {
			return c.key, c.allowed
		}
	}
	return "", nil
}
