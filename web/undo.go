package web

import (
	"fmt"
	"net/http"
	"strconv"

	"qpacer/client"
	"qpacer/wire"
)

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
	reviewed, err := v.review(change{name, wire.Policy{Spec: present.Spec}, present.Revision, func(options client.Options) (wire.Policy, error) {
		deleted, err := v.api.DeletePolicy(v.ctx, name, options)
		return wire.Policy{Plan: deleted.Plan}, err
	}})
	if err != nil {
		return v.reworded(err, name)
	}
	return v.confirm(confirmView{Name: name, Title: "Delete " + name, Button: "Delete policy", Deletes: true, Present: present, Review: reviewed})
}

// rollBack also restores a policy that is gone.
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
		return v.reworded(err, name)
	}
	if present != nil {
		view.Review.Differences = differences(present.Spec, view.Review.Result.Spec)
		view.IsMade = repeats(view.Review.Result.Spec, present.Spec)
	}
	return v.confirm(view)
}

func (v *visit) reworded(err error, name string) error {
	if client.Is(err, wire.PreconditionFailed) {
		return v.overtaken(name, false, false)
	}
	return err
}

func (v *visit) confirm(view confirmView) error {
	if view.Review.applied {
		return v.redirect(policyPath(view.Name))
	}
	return render(v, confirmPage, http.StatusOK, view)
}
