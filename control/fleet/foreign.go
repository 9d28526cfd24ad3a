package fleet

import (
	"slices"
	"strings"
)

// Withheld reports whether the host holds policies that the database has never had. The database is
// then more likely wrong or lost than meant to lift them, so the host is sent nothing.
func (h *Host) Withheld() bool { return h.Foreign != "" }

// ForeignPolicies names those policies, in order.
func (h *Host) ForeignPolicies() []string { return names(h.Foreign) }

// PoliciesItMayHold names all that the host may hold, in order.
func (h *Host) PoliciesItMayHold() []string { return names(h.MayHold) }

func names(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

// Adopting returns the snapshot as it is once the withheld hosts have been looked at again, and the hosts
// that are no longer withheld then: those whose policies it all has, or with replace every one.
func (s *Snapshot) Adopting(replace bool) (next *Snapshot, adopted []string) {
	next = s
	for i, h := range s.Hosts {
		if !h.Withheld() || !replace && slices.ContainsFunc(h.ForeignPolicies(), func(name string) bool { return s.Policy(name) == nil }) {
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
