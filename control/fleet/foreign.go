package fleet

import (
	"slices"
	"strings"
)

// Withheld reports whether the host holds policies that the database has never had. The database is
// then more likely wrong or lost than meant to lift them, so the host is sent nothing.
func (h *Host) Withheld() bool { return h.Foreign != "" }

// ForeignPolicies names the host's policies that the database has never had, in order.
func (h *Host) ForeignPolicies() []string {
	return strings.FieldsFunc(h.Foreign, func(r rune) bool { return r == ',' })
}

// Adopting returns the snapshot as it is once some withheld hosts follow the database, and the names of those
// hosts. A host is adopted if the snapshot now has all of its policies. With replace, every withheld host is.
func (s *Snapshot) Adopting(replace bool) (next *Snapshot, adopted []string) {
	unknown := func(name string) bool { return s.Policy(name) == nil }
	next = s
	for i, h := range s.Hosts {
		if !h.Withheld() {
			continue
		}
		if !replace && slices.ContainsFunc(h.ForeignPolicies(), unknown) {
			continue
		}
		if next == s {
			next = new(*s)
			next.Hosts = slices.Clone(s.Hosts)
		}
		next.Hosts[i] = new(*h)
		next.Hosts[i].Foreign = ""
		adopted = append(adopted, h.Name)
	}
	return next, adopted
}
