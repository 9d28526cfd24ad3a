package web

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"qpacer/client"
	"qpacer/wire"
)

// confirmWait lets the page that follows a write show the hosts' answer, unless they are slow.
const confirmWait = 3 * time.Second

// review is a write that has been planned, and perhaps made.
type review struct {
	// Result is the policy as it would be stored, with the plan. For a delete it has only the plan.
	Result      wire.Policy
	Differences []difference
	// Seal comes back with the user's confirmation, to say what was confirmed.
	Seal string
	// Outdated is set where the user confirmed something other than this.
	Outdated bool
	applied  bool
}

// review plans a write, and makes it only if the user has confirmed that very plan. request is all that
// the write depends on, and revision is the policy's, or 0 for none.
func (v *visit) review(request wire.Policy, revision int64, write func(client.Options) (wire.Policy, error)) (*review, error) {
	planned, err := write(client.Options{DryRun: true, IfRevision: revision})
	if err != nil {
		return nil, err
	}
	r := &review{Result: planned, Seal: seal(request, revision, planned.Plan)}
	confirmed := v.r.PostForm.Get("confirm")
	if r.Outdated = confirmed != "" && confirmed != r.Seal; confirmed != r.Seal || !planned.Plan.Accepted {
		return r, nil
	}
	_, err = write(client.Options{Wait: confirmWait, IfRevision: revision})
	r.applied = err == nil
	return r, err
}

// seal digests a request and the kinds of outcome in its plan. It leaves out how many QPs have each, which
// on a busy fleet changes faster than anyone reads.
func seal(request wire.Policy, revision int64, plan *wire.Plan) string {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode(request) // a hash takes every write
	fmt.Fprintln(digest, revision, plan.Accepted, plan.Changes.Lowered > 0, plan.Changes.Raised > 0, plan.Changes.Lifted > 0)
	for _, group := range plan.Groups {
		fmt.Fprintln(digest, group.Standing, group.Model, group.Source)
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}
