package web

import (
	"net/http"
	"strconv"

	"qpacer/client"
	"qpacer/wire"
)

type confirmView struct {
	Name string
	// To is the revision to roll back to, or 0 for a delete.
	To     int64
	Review *review
}

func deletePolicy(v *visit) error {
	present, err := v.api.Policy(v.ctx, v.r.PathValue("name"), 0)
	if err != nil {
		return err
	}
	reviewed, err := v.review(wire.Policy{Spec: present.Spec}, present.Revision, func(options client.Options) (wire.Policy, error) {
		deleted, err := v.api.DeletePolicy(v.ctx, present.Name, options)
		return wire.Policy{Plan: deleted.Plan}, err
	})
	if err != nil {
		return err
	}
	return v.confirm(confirmView{Name: present.Name, Review: reviewed})
}

// rollBack also restores a policy that is gone.
func rollBack(v *visit) error {
	name := v.r.PathValue("name")
	to, err := strconv.ParseInt(v.query("to"), 10, 64)
	if err != nil {
		return wire.InvalidRequest.Errorf("to: give the number of one of the policy's revisions")
	}
	present, err := v.findPolicy(name)
	if err != nil {
		return err
	}
	var revision int64
	if present != nil {
		revision = present.Revision
	}
	reviewed, err := v.review(wire.Policy{Revision: to}, revision, func(options client.Options) (wire.Policy, error) {
		return v.api.Rollback(v.ctx, name, wire.Rollback{Revision: &to}, options)
	})
	if err != nil {
		return err
	}
	reviewed.Differences = differences(present, reviewed.Result.Spec)
	return v.confirm(confirmView{name, to, reviewed})
}

func (v *visit) confirm(view confirmView) error {
	if view.Review.applied {
		return v.redirect(policyPath(view.Name))
	}
	return render(v, confirmPage, http.StatusOK, view)
}
