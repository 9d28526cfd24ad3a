package core

import (
	"slices"

	"qpacer/internal/rules"
)

// This file compares the policies that govern a QP before and after a change.

// samePayers reports whether the same policies govern, at whatever revisions.
func samePayers(a, b *rules.Resolution) bool {
	same := func(a, b *rules.Verdict) bool {
		return a == b || a != nil && b != nil && a.Policy.Name == b.Policy.Name && a.Status == b.Status
	}
	return governedAlike(a, b, same) && same(refusedWinner(a), refusedWinner(b))
}

// refusedWinner returns the cap that wins a QP and cannot limit it, or nil. Its history has that QP too,
// or a cap that holds only some of its QPs would seem to hold them all.
func refusedWinner(r *rules.Resolution) *rules.Verdict {
	if len(r.Caps) > 0 && r.Caps[0].Status.Refused() {
		return &r.Caps[0]
	}
	for i := range r.TenantCaps {
		if v := &r.TenantCaps[i]; v.Status.Refused() && r.Wins(v.Policy.Name) {
			return v
		}
	}
	return nil
}

// sameGovernors reports whether the same policies govern, at the same revisions.
func sameGovernors(a, b *rules.Resolution) bool {
	return governedAlike(a, b, func(a, b *rules.Verdict) bool {
		if a == nil || b == nil {
			return a == b
		}
		return a.Policy == b.Policy
	})
}

func governedAlike(a, b *rules.Resolution, same func(a, b *rules.Verdict) bool) bool {
	return same(a.Cap, b.Cap) && same(a.TenantCap, b.TenantCap) && slices.EqualFunc(a.Drawn, b.Drawn, same)
}
