package web

import (
	"fmt"
	"net/http"
	"strconv"

	"qpacer/client"
	"qpacer/wire"
)

// confirmView is the page that shows the plan of a delete or a rollback, and asks to confirm it.
type confirmView struct {
	Name, Title, Button string
	Deletes             bool
	// Present is the policy as it is, or nil if it is gone. IsMade is set where the change would leave it so.
	Present *wire.Policy
	IsMade  bool
	Review  *review
}

func deletePolicy(v *visit) error {
	name := v.r.PathValue("name")
	present, err := v.findPolicy(name)
	if err != nil {
		return err
	}
	if present == nil {
		return v.redirect(policyPath(name))
	}

	remove := func(options client.Options) (wire.Policy, error) {
		deleted, err := v.api.DeletePolicy(v.ctx, name, options)
		return wire.Policy{Plan: deleted.Plan}, err
	}
	reviewed, err := v.review(change{name: name, request: wire.Policy{Spec: present.Spec}, revision: present.Revision, write: remove})
	if err != nil {
		return v.explainConflict(err, name)
	}
	return v.confirm(confirmView{Name: name, Title: "Delete " + name, Button: "Delete policy", Deletes: true, Present: present, Review: reviewed})
}

// rollBack plans or makes the return to an earlier revision. It also restores a policy that is gone.
func rollBack(v *visit) error {
	name := v.r.PathValue("name")
	to, err := strconv.ParseInt(v.query("to"), 10, 64)
	if err != nil {
		return wire.InvalidRequest.Errorf("this link names no revision: choose one on the policy's page")
	}
	present, err := v.findPolicy(name)
	if err != nil {
		return err
	}

	c := change{name: name, request: wire.Policy{Revision: to}, write: func(options client.Options) (wire.Policy, error) {
		return v.api.Rollback(v.ctx, name, wire.Rollback{Revision: &to}, options)
	}}
	view := confirmView{Name: name, Title: fmt.Sprintf("Restore %s from revision %d", name, to), Button: "Restore", Present: present}
	if present != nil {
		c.revision = present.Revision
		view.Title = fmt.Sprintf("Roll %s back to revision %d", name, to)
		view.Button = "Roll back"
	}

	view.Review, err = v.review(c)
	if err != nil {
		return v.explainConflict(err, name)
	}
	if present != nil {
		view.Review.Differences = differences(present.Spec, view.Review.Result.Spec)
		view.IsMade = repeats(view.Review.Result.Spec, present.Spec)
	}
	return v.confirm(view)
}

// explainConflict turns a failed condition on a policy's revision into words for the user. Other errors pass.
func (v *visit) explainConflict(err error, name string) error {
	if client.Is(err, wire.PreconditionFailed) {
		return v.overtaken(name, false, false)
	}
	return err
}

// confirm asks for confirmation, or leads to the policy's page once the change is made.
func (v *visit) confirm(view confirmView) error {
	if view.Review.applied {
		return v.redirect(policyPath(view.Name))
	}
	return render(v, confirmPage, http.StatusOK, view)
}
