package core

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
)

// HeldPolicy is a policy as it arrived, which is what is saved, and ready to match. It is never changed once made.
type HeldPolicy struct {
	name     string
	encoded  []byte
	compiled *rules.Policy
}

// Hold makes a pushed policy ready to match. It keeps the bytes.
func Hold(encoded []byte) (*HeldPolicy, error) {
	pushed, err := stream.Decode[stream.Policy](encoded)
	if err != nil {
		return nil, err
	}
	return &HeldPolicy{name: pushed.Name, encoded: encoded, compiled: pushed.Compile()}, nil
}

// policySet is the policies that a host holds. Those that had not expired at asOf are live.
//
// Most of a cluster's policies match none of one host's QPs. So the set is never worked out afresh: put, remove and advance
// note their edits to the live policies, and commit then says what those bear on.
type policySet struct {
	policies []*HeldPolicy // by name
	// unreported has the names that the set has gained or lost since a stream was last told.
	unreported map[string]bool
	// resolver has the live policies, and budgets those of them that are budgets, by name. budgets is replaced, and
	// never changed.
	resolver *rules.Resolver
	budgets  []*budget.Terms
	// expiry is when the next policy runs out after asOf, and lapse when the last one did. Each may be zero.
	asOf, expiry, lapse time.Time

	// edits have yet to be committed.
	edits []rules.Edit
	// retimed is set while expiry and lapse may be out of date.
	retimed bool
}

func (s *policySet) find(name string) (at int, found bool) {
	return slices.BinarySearchFunc(s.policies, name, func(p *HeldPolicy, name string) int { return strings.Compare(p.name, name) })
}

// put adds a policy, or replaces the one of its name.
func (s *policySet) put(p *HeldPolicy) {
	at, found := s.find(p.name)
	switch {
	case !found:
		s.noteReplaced(nil, p)
		s.policies = slices.Insert(s.policies, at, p)
		s.noteName(p.name)
	case !bytes.Equal(s.policies[at].encoded, p.encoded):
		s.noteReplaced(s.policies[at], p)
		s.policies[at] = p
	}
}

// removeAllBut removes the policies whose names are not among those of some others.
func (s *policySet) removeAllBut(others []*HeldPolicy) {
	stays := make([]bool, len(s.policies))
	for _, p := range others {
		if at, found := s.find(p.name); found {
			stays[at] = true
		}
	}
	for at := range slices.Backward(stays) {
		if !stays[at] {
			s.remove(s.policies[at].name)
		}
	}
}

// remove ignores a name that the set lacks.
func (s *policySet) remove(name string) {
	at, found := s.find(name)
	if !found {
		return
	}
	s.noteReplaced(s.policies[at], nil)
	s.policies = slices.Delete(s.policies, at, at+1)
	s.noteName(name)
}

// noteName takes a name that has come or gone. If that undoes an earlier change, there is nothing to report.
func (s *policySet) noteName(name string) {
	switch {
	case s.unreported[name]:
		delete(s.unreported, name)
	case s.unreported == nil:
		s.unreported = map[string]bool{name: true}
	default:
		s.unreported[name] = true
	}
}

// takeNames returns, in order, the names that have gone and come since the last call. With all, every name is new.
func (s *policySet) takeNames(all bool) (gone, come []string) {
	unreported := s.unreported
	s.unreported = nil
	if all {
		for _, held := range s.policies {
			come = append(come, held.name)
		}
		return nil, come
	}

	for name := range unreported {
		if _, found := s.find(name); found {
			come = append(come, name)
		} else {
			gone = append(gone, name)
		}
	}
	slices.Sort(gone)
	slices.Sort(come)
	return gone, come
}

// noteReplaced takes a policy as it was and as it is. Either may be nil.
func (s *policySet) noteReplaced(was, is *HeldPolicy) {
	s.retimed = s.retimed || was.expires() || is.expires()
	s.noteEdit(was.liveAt(s.asOf), is.liveAt(s.asOf))
}

func (s *policySet) noteEdit(was, is *rules.Policy) {
	if was != is {
		s.edits = append(s.edits, rules.Edit{Old: was, New: is})
	}
}

// expires is false for nil.
func (p *HeldPolicy) expires() bool { return p != nil && p.compiled.ExpiresAt != nil }

// liveAt returns nil if there is no policy, or it has expired.
func (p *HeldPolicy) liveAt(now time.Time) *rules.Policy {
	if p == nil || p.compiled.Expired(now) {
		return nil
	}
	return p.compiled
}

// outdated reports whether a policy has expired since asOf, or the clock has gone back before one did.
func (s *policySet) outdated(now time.Time) bool {
	return !s.expiry.IsZero() && !now.Before(s.expiry) || now.Before(s.lapse)
}

// advance ends the policies that have expired since asOf, and brings back those that no longer have.
func (s *policySet) advance(now time.Time) {
	s.expiry = time.Time{}
	s.lapse = time.Time{}
	for _, held := range s.policies {
		if !held.expires() {
			continue
		}
		s.noteEdit(held.liveAt(s.asOf), held.liveAt(now))
		end := *held.compiled.ExpiresAt
		expired := held.compiled.Expired(now)
		switch {
		case expired && end.After(s.lapse):
			s.lapse = end
		case !expired && (s.expiry.IsZero() || end.Before(s.expiry)):
			s.expiry = end
		}
	}
	s.asOf = now
	s.retimed = false
}

// commit brings the set up to a time, and gives the edits to all that follows from the policies. It reports whether some QP
// may now resolve differently.
func (s *policySet) commit(now time.Time) (bearsOnQPs bool) {
	if s.retimed || s.outdated(now) {
		s.advance(now)
	}
	if len(s.edits) == 0 {
		return false
	}

	if slices.ContainsFunc(s.edits, func(edit rules.Edit) bool { return isLiveBudget(edit.Old) || isLiveBudget(edit.New) }) {
		s.budgets = slices.Clone(s.budgets)
	}
	for _, edit := range s.edits {
		if isLiveBudget(edit.Old) {
			at := s.placeOfBudget(edit.Old.Name)
			s.budgets = slices.Delete(s.budgets, at, at+1)
		}
		if isLiveBudget(edit.New) {
			s.budgets = slices.Insert(s.budgets, s.placeOfBudget(edit.New.Name), edit.New.Terms)
		}
	}
	bearsOnQPs = s.resolver.Apply(s.edits)
	s.edits = nil
	return bearsOnQPs
}

func isLiveBudget(p *rules.Policy) bool { return p != nil && p.Terms != nil }

func (s *policySet) placeOfBudget(name string) int {
	at, _ := slices.BinarySearchFunc(s.budgets, name, func(t *budget.Terms, name string) int { return strings.Compare(t.Name, name) })
	return at
}
