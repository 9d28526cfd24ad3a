package web

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

type formView struct {
	Form policyForm
	// At most one of Review and Problem is set.
	Review  *review
	Problem *wire.Problem
}

// field is one of the form's inputs.
type field struct {
	Name, Label, Hint, Value string
	Invalid                  bool
}

// Field marks an input as invalid where the problem starts with its name, as the API's do.
func (f formView) Field(name, label, hint string) field {
	input := field{Name: name, Label: label, Hint: hint, Value: f.Form.Get(name)}
	if f.Problem != nil {
		names, _, _ := strings.Cut(f.Problem.Detail, ":")
		input.Invalid = slices.Contains(strings.Split(names, ", "), name)
	}
	return input
}

func policyPath(name string) string { return "/ui/policies/" + name }

func newPolicy(v *visit) error {
	return render(v, formPage, http.StatusOK, formView{Form: formOf(policy.Spec{})})
}

func editPolicy(v *visit) error {
	p, err := v.api.Policy(v.ctx, v.r.PathValue("name"), 0)
	if err != nil {
		return err
	}
	form := formOf(p.Spec)
	form.Set("revision", strconv.FormatInt(p.Revision, 10))
	return render(v, formPage, http.StatusOK, formView{Form: form})
}

// proposeCap fills in the form for one row of the fleet's usage, and plans it.
func proposeCap(v *visit) error {
	by, value := v.query("by"), v.query("value")
	if rdma.CheckLabelKey(by) != nil || rdma.CheckName(value) != nil {
		return wire.InvalidRequest.Errorf("by, value: name a label and its value, such as by=tenant&value=batch")
	}
	// As in /v1/usage, the label is the QP's or failing that its device's.
	spec := policy.Spec{QPSelector: by + "=" + value}
	usage, err := v.sumUsage(client.Filter{QPSelector: spec.QPSelector})
	if slices.Contains(rdma.DeviceKeys, by) || err == nil && usage.QPs == 0 {
		spec = policy.Spec{DeviceSelector: by + "=" + value}
		usage, err = v.sumUsage(client.Filter{DeviceSelector: spec.DeviceSelector})
	}
	if err != nil {
		return err
	}
	if usage.QPs == 0 {
		return wire.NotFound.Errorf("no QP has the label %s=%s now", by, value)
	}
	return v.answerForm(capForm(value, usage, spec))
}

func submitPolicy(v *visit) error { return v.answerForm(policyForm{v.r.PostForm}) }

func (v *visit) answerForm(form policyForm) error {
	reviewed, err := v.reviewForm(form)
	switch {
	case err != nil:
		problem := v.problem(err)
		return render(v, formPage, problem.Status, formView{Form: form, Problem: problem})
	case reviewed.applied:
		return v.redirect(policyPath(reviewed.Result.Name))
	}
	return render(v, formPage, http.StatusOK, formView{Form: form, Review: reviewed})
}

func (v *visit) reviewForm(form policyForm) (*review, error) {
	request, revision, err := form.parse()
	if err != nil {
		return nil, err
	}
	var present *wire.Policy
	reviewed, err := v.review(request, revision, func(options client.Options) (_ wire.Policy, err error) {
		// This is asked again just before the write, since a PUT cannot be made to create only.
		if present, err = v.findPolicy(request.Name); err != nil {
			return request, err
		}
		if present != nil && revision == 0 {
			return request, wire.Conflict.Errorf("name: there is a policy %q already: choose another name, or edit that one", request.Name)
		}
		return v.api.PutPolicy(v.ctx, request, options)
	})
	if client.Is(err, wire.PreconditionFailed) {
		return nil, wire.PreconditionFailed.Errorf("this policy was changed, deleted or expired after you opened it: look at it again, and redo your change")
	} else if err != nil {
		return nil, err
	}
	reviewed.Differences = differences(present, reviewed.Result.Spec)
	return reviewed, nil
}
