package web

import (
	"math"
	"net/url"
	"strconv"
	"strings"

	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/wire"
)

// policyForm is a policy as typed, so that a mistake can be shown back unchanged. Besides wording.Fields it
// has ttl, and for an edit the revision that the edit started from.
type policyForm struct{ url.Values }

// formOf leaves out the fields that the policy does not set.
func formOf(spec policy.Spec) policyForm {
	form := policyForm{url.Values{}}
	for _, field := range wording.Fields {
		if text := field.Text(&spec); text != "" {
			form.Set(field.Key, text)
		}
	}
	return form
}

// editForm holds a stored policy, to be changed only if the policy is still at this revision.
func editForm(p wire.Policy) policyForm {
	form := formOf(p.Spec)
	form.setRevision(p.Revision)
	return form
}

func (f policyForm) setRevision(revision int64) { f.Set("revision", strconv.FormatInt(revision, 10)) }

func (f policyForm) text(key string) string { return strings.TrimSpace(f.Get(key)) }

// parse checks only what it must to build a request. The API judges the rest.
func (f policyForm) parse() (p wire.Policy, revision int64, err error) {
	for _, field := range wording.Fields {
		if err := field.Set(&p.Spec, f.Get(field.Key)); err != nil {
			return p, 0, wire.InvalidRequest.Fieldf(field.Key, "%v", err)
		}
	}
	p.TTL = f.text("ttl")

	revision, err = wording.ParseNumber(f.Get("revision"), 0, math.MaxInt64)
	if err != nil {
		return p, 0, wire.InvalidRequest.Fieldf("revision", "%v", err)
	}
	return p, revision, nil
}

// difference is a field that a change alters, spelt for reading.
type difference struct{ Field, From, To string }

func differences(before, after policy.Spec) (list []difference) {
	for _, field := range wording.Fields {
		if field.Text(&before) != field.Text(&after) {
			list = append(list, difference{Field: field.Label, From: field.Shown(&before), To: field.Shown(&after)})
		}
	}
	return list
}
