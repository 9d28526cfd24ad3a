package rules

import (
	"slices"

	"qpacer/rdma"
)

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
