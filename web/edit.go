package web

import (
	"net/http"
	"net/url"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/wire"
)

// formPath takes the form by GET to plan it, so that Back and Reload work, and by POST to apply it.
const formPath = "/ui/policy-form"

type formView struct {
	Form   policyForm
	Notice string
	// At most one of Review and Problem is set.
	Review  *review
	Problem *wire.Problem
}

// input is one of the form's fields.
type input struct {
	Name, Label, Hint, Value string
	Invalid                  bool
}

func (f formView) Field(name, hint string) input {
	return input{Name: name, Label: label(name), Hint: hint, Value: f.Form.Get(name), Invalid: f.Problem != nil && f.Problem.Field == name}
}

func policyPath(name string) string { return "/ui/policies/" + url.PathEscape(name) }

// typedForm returns the policy form that came with the request, if one did.
func (v *visit) typedForm() (policyForm, bool) {
	form := policyForm{v.r.URL.Query()}
	if v.r.Method == http.MethodPost {
		form.Values = v.r.PostForm
	}
	return form, v.r.URL.Path == formPath && len(form.Values) > 0
}

func submitPolicy(v *visit) error {
	if form, typed := v.typedForm(); typed {
		return v.answerForm(form)
	}
	return render(v, formPage, http.StatusOK, formView{Form: formOf(policy.Spec{})})
}

func editPolicy(v *visit) error {
	p, err := v.api.Policy(v.ctx, v.r.PathValue("name"), 0)
	if err != nil {
		return err
	}
	return render(v, formPage, http.StatusOK, formView{Form: editForm(p)})
}

func (v *visit) answerForm(form policyForm) error {
	if name := form.text("name"); name != "" && v.user.Role == wire.Tenant {
		form.Set("name", policy.Qualify(v.user.Tenant, name))
	}
	reviewed, err := v.reviewForm(form)
	switch {
	case err != nil:
		problem := v.problem(err)
		return render(v, formPage, problem.Status, formView{Form: form, Problem: problem})
	case reviewed.applied:
		return v.redirect(policyPath(form.text("name")))
	}
	return render(v, formPage, http.StatusOK, formView{Form: form, Review: reviewed})
}

func (v *visit) reviewForm(form policyForm) (*review, error) {
	request, revision, err := form.parse()
	if err != nil {
		return nil, err
	}
	reviewed, err := v.review(change{request.Name, request, revision, func(options client.Options) (wire.Policy, error) {
		options.Replace = form.Has("replace")
		return v.api.PutPolicy(v.ctx, request, options)
	}})
	if err != nil || reviewed.applied || revision == 0 {
		return reviewed, reworded(err, request.Name, revision == 0)
	}
	present, err := v.findPolicy(request.Name)
	if present != nil {
		reviewed.Differences = differences(present.Spec, reviewed.Result.Spec)
	}
	return reviewed, err
}

// reworded says what it means to a user that a write's condition has failed.
func reworded(err error, name string, creating bool) error {
	switch {
	case !client.Is(err, wire.PreconditionFailed):
		return err
	case creating:
		return wire.Conflict.Fieldf("name", "there is a policy %q already: choose another name, or edit that one", name)
	}
	return wire.PreconditionFailed.Errorf("nothing was applied, as %q was changed, deleted or expired after you opened it: look at it again, and redo your change", name)
}
