package web

import (
	"net/http"
	"net/url"

	"qpacer/client"
	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/wire"
)

// formPath takes the form by GET to plan it, so that Back and Reload work, and by POST to apply it.
const formPath = "/ui/policy-form"

// formView is the page with the policy form, and with what came of sending it.
type formView struct {
	Form    policyForm
	Notice  string
	Partial *partialCap
	// At most one of Review, Applied and Problem is set. Applied is the stored policy, where this very form
	// has been applied before.
	Review  *review
	Applied *wire.Policy
	Problem *wire.Problem
	// Conflict goes with a Problem that comes from someone else's write.
	Conflict *conflict
}

// input is one of the form's fields.
type input struct {
	Name, Label, Hint, Value  string
	Wide, Invalid, IsCheckbox bool
}

// Field returns the input that has a key.
func (f formView) Field(key string) input {
	field, _ := wording.FindField(key)
	isBlamed := f.Problem != nil && f.Problem.Field == key
	return input{
		Name: key, Label: wording.Label(key), Hint: field.Hint, Value: f.Form.Get(key),
		Wide: field.Wide, Invalid: isBlamed, IsCheckbox: field.Kind == wording.Switch,
	}
}

// WithHint returns the input with a hint other than that of wording.Fields.
func (i input) WithHint(hint string) input {
	i.Hint = hint
	return i
}

// formSection is a part of the form that is folded away until it has something to show.
type formSection struct {
	Open   bool
	Inputs []input
}

// Section returns the inputs that wording.Fields puts in a section.
func (f formView) Section(name wording.Section) formSection {
	section := formSection{Open: f.Problem != nil}
	for _, field := range wording.Fields {
		if field.Section != name {
			continue
		}
		section.Inputs = append(section.Inputs, f.Field(field.Key))
		if f.Form.Get(field.Key) != "" {
			section.Open = true
		}
	}
	return section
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

// submitPolicy shows an empty form or a draft, or else answers a form that was sent.
func submitPolicy(v *visit) error {
	form, typed := v.typedForm()
	switch {
	case !typed:
		return render(v, formPage, http.StatusOK, formView{Form: formOf(policy.Spec{})})
	case form.Has("draft"): // forms.js keeps what is being typed in the address
		return render(v, formPage, http.StatusOK, formView{Form: form})
	}
	return v.answerForm(formView{Form: form})
}

func editPolicy(v *visit) error {
	p, err := v.api.Policy(v.ctx, v.r.PathValue("name"), 0)
	if err != nil {
		return err
	}
	return render(v, formPage, http.StatusOK, formView{Form: editForm(p)})
}

// answerForm plans the view's form, or applies it.
func (v *visit) answerForm(view formView) error {
	form := view.Form
	if name := form.text("name"); name != "" && v.user.Role == wire.Tenant {
		form.Set("name", policy.Qualify(v.user.Tenant, name))
	}
	if err := view.addReview(v); err != nil {
		view.Review = nil
		view.Problem = v.problem(err)
	}
	if view.Review != nil && view.Review.applied {
		return v.redirect(policyPath(form.text("name")))
	}
	return render(v, formPage, statusOf(view.Problem), view)
}

// addReview plans the form's policy, and stores it if the user has confirmed that plan.
func (f *formView) addReview(v *visit) error {
	request, revision, err := f.Form.parse()
	if err != nil {
		return err
	}

	put := func(options client.Options) (wire.Policy, error) {
		options.Replace = f.Form.Has("replace")
		return v.api.PutPolicy(v.ctx, request, options)
	}
	c := change{name: request.Name, request: request, revision: revision, write: put}
	f.Review, err = v.review(c)
	if client.Is(err, wire.PreconditionFailed) {
		return f.addWhatHappened(v, c)
	}
	if err != nil || f.Review.applied || revision == 0 {
		return err
	}

	// An edit that is only planned also shows what it would alter.
	present, err := v.findPolicy(request.Name)
	if present != nil {
		f.Review.Differences = differences(present.Spec, f.Review.Result.Spec)
	}
	return err
}

// addWhatHappened explains why the policy is not at the revision that the form expects. Either the user applied
// this form and then pressed Back, or someone else has written the policy.
func (f *formView) addWhatHappened(v *visit, c change) error {
	present, err := v.findPolicy(c.name)
	if err != nil {
		return err
	}
	if present != nil && !v.confirms() && v.isResultOf(*present, c) {
		f.Applied = present
		if c.revision != 0 { // so that the user can go on from here
			f.Form.setRevision(present.Revision)
		}
		return nil
	}

	f.Conflict, err = v.findConflict(f.Form, c.revision, present)
	if err != nil {
		return err
	}
	return v.overtaken(c.name, c.revision == 0, present == nil)
}
