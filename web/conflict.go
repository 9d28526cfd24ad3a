package web

import (
	"maps"
	"strings"

	"qpacer/client"
	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/wire"
)

// conflict is what has become of a policy that is not as a form expects it.
type conflict struct {
	// Present is nil if the policy is gone.
	Present *wire.Policy
	// Changes lead from the revision that the form was opened on to the present one.
	Changes []difference
	// RedoLink plans what the user typed against the policy as it is now.
	RedoLink string
}

// findConflict compares the present policy, which may be nil, with the revision that a form was opened on.
// That revision is 0 for a form that creates a policy.
func (v *visit) findConflict(form policyForm, revision int64, present *wire.Policy) (*conflict, error) {
	c := &conflict{Present: present}
	redo := policyForm{maps.Clone(form.Values)}
	switch {
	case present == nil:
		redo.Del("revision")
	case revision == 0:
		redo.setRevision(present.Revision)
	default:
		opened, err := v.findRevision(present.Name, revision)
		if err != nil || opened == nil {
			return c, err
		}
		c.Changes = differences(opened.Spec, present.Spec)
		redo = form.rebased(opened.Spec, *present)
	}
	redo.Del("confirm")
	c.RedoLink = formPath + "?" + redo.Encode() + "#plan"
	return c, nil
}

// findRevision returns nil for a revision that the policy never had.
func (v *visit) findRevision(name string, number int64) (*wire.Revision, error) {
	newestFirst := func(page client.Page) (wire.List[wire.Revision], error) { return v.api.Revisions(v.ctx, name, page) }
	for revision, err := range client.All(newestFirst) {
		if err != nil || revision.Revision < number {
			return nil, err
		}
		if revision.Revision == number {
			return &revision, nil
		}
	}
	return nil, nil
}

// rebased is the form of the present policy, with only those fields that the user has changed since opening it.
func (f policyForm) rebased(opened policy.Spec, present wire.Policy) policyForm {
	before := formOf(opened)
	rebased := editForm(present)
	for _, field := range wording.Fields {
		name := field.Key
		typed := strings.ReplaceAll(f.text(name), "\r\n", "\n")
		switch typed {
		case before.text(name): // The user left this field alone, so its present value stays.
		case "":
			rebased.Del(name)
		default:
			rebased.Set(name, typed)
		}
	}
	if lifetime := f.text("ttl"); lifetime != "" {
		rebased.Set("ttl", lifetime)
		rebased.Del("expires_at")
	}
	return rebased
}

// overtaken tells the user that another write came before theirs: it took the name, or changed or removed the policy.
func (v *visit) overtaken(name string, creating, gone bool) *wire.Problem {
	if creating {
		return wire.Conflict.Fieldf("name", "there is a policy %q already: choose another name, or edit that one", name)
	}
	fate := "was changed"
	if gone {
		fate = "was deleted or expired"
	}
	if !v.confirms() { // the form may have been applied long ago
		return wire.PreconditionFailed.Errorf("%q %s after you opened it", name, fate)
	}
	return wire.PreconditionFailed.Errorf("nothing was applied, as %q %s after you opened it", name, fate)
}
