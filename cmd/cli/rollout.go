package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"qpacer/client"
	"qpacer/control"
	"qpacer/policy"
	"qpacer/wire"
)

// waitDefault outlasts a host's lease, so that a lost host is reported as such.
const waitDefault = 30 * time.Second

// rollout makes a write of policies: it shows the diff and the plan, stores it, and reports what the hosts confirm.
type rollout struct {
	*remote
	dryRun  bool
	replace bool
	wait    time.Duration
	// mustLimit makes a policy that limits no QP a failure.
	mustLimit bool
	// before holds the policies as they were, by name. It has at least those that the write may change.
	before map[string]*wire.Policy
	// tenant is the token's tenant. It is looked up only where the listed policies may be a tenant's.
	tenant string
}

// policyWrite is a write of policies.
type policyWrite struct {
	// names are the policies that it writes or deletes, as the user gave them. With prunes it may delete others too.
	names  []string
	prunes bool
	// send makes the write, or its dry run.
	send func(client.Options) (wire.Applied, error)
}

// writeOf returns the write that applies a set.
func (r *rollout) writeOf(set wire.Apply) policyWrite {
	write := policyWrite{prunes: set.Prune}
	for _, p := range set.Policies {
		write.names = append(write.names, p.Name)
	}
	write.send = func(options client.Options) (wire.Applied, error) { return r.api.Apply(r.ctx, set, options) }
	return write
}

func newRollout(cmd *cobra.Command) *rollout {
	r := &rollout{remote: newRemote(cmd)}
	addDryRunFlag(cmd, &r.dryRun)
	durationFlag(cmd.PersistentFlags(), &r.wait, "wait", waitDefault, "how long to wait for the hosts to confirm, at most "+span(control.MaxWait))
	return r
}

func (r *rollout) addReplaceFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&r.replace, "replace", false, "replace the policies that hosts have from another database, which lifts their limits")
}

// carryOut makes the write, and fails unless the limits hold as far as their authors asked.
func (r *rollout) carryOut(write policyWrite) error {
	answer, err := r.store(write)
	if answer.Plan != nil {
		err = errors.Join(err, showData(r.remote, answer))
	}
	if err != nil {
		return err
	}
	if r.dryRun {
		if r.mustLimit && limitsNothing(answer.Plan.QPs) {
			return &exit{exitNotEnforced, fmt.Errorf("%s would limit nothing: check its selectors and priority", answer.Policies[0].Name)}
		}
		return nil
	}

	var unconfirmed []string
	for _, p := range answer.Policies {
		state := p.Status.State
		switch {
		case state == policy.StateConverging || state == policy.StateDegraded:
			unconfirmed = append(unconfirmed, fmt.Sprintf("%s is %s", p.Name, state))
		case r.mustLimit && limitsNothing(p.Status.QPs):
			unconfirmed = append(unconfirmed, p.Name+" limits nothing")
		}
	}
	if len(unconfirmed) > 0 {
		notEnforced := fmt.Errorf(`stored, but not enforced: %s. "qpacer get policy NAME" follows it`, strings.Join(unconfirmed, ", "))
		return errors.Join(r.stillHeld(answer.Holders), &exit{exitNotEnforced, notEnforced})
	}
	return r.stillHeld(answer.Holders)
}

// limitsNothing reports whether no QP has the policy's rate, or is about to get it.
func limitsNothing(qps policy.Counts) bool { return qps.Enforced+qps.Exempt+qps.Pending == 0 }

// store previews the write, and then makes it unless it is refused or this is a dry run. It returns the
// server's last answer, which has a plan also where the write is refused.
func (r *rollout) store(write policyWrite) (wire.Applied, error) {
	if r.wait < 0 || r.wait > control.MaxWait {
		return wire.Applied{}, misuse("--wait: give from 0s to %s", span(control.MaxWait))
	}
	if err := r.readPresent(write); err != nil {
		return wire.Applied{}, err
	}

	preview, err := r.preview(write)
	if err != nil {
		return preview, err
	}
	if r.dryRun {
		r.say("Dry run: nothing was stored.\n")
		return preview, nil
	}

	stop := r.showProgress(preview)
	answer, err := write.send(client.Options{Wait: r.wait, Replace: r.replace})
	stop()
	if _, answered := errors.AsType[*wire.Problem](err); err != nil && !answered {
		r.stderr.Printf("The change may have been stored: \"qpacer get policies\" tells.\n")
	}
	if err == nil && r.format == asTable {
		r.writeOutcome(answer, preview.Plan)
	}
	return answer, err
}

// preview makes the write's dry run and shows it. It fails if the server would refuse the write.
func (r *rollout) preview(write policyWrite) (wire.Applied, error) {
	preview, err := write.send(client.Options{DryRun: true, Replace: r.replace})

	// Hosts have policies from another database, and the problem's plan shows what --replace would lift.
	problem, isProblem := errors.AsType[*wire.Problem](err)
	needsReplace := isProblem && problem.Field == "replace" && problem.Plan != nil
	if needsReplace {
		if r.format == asTable {
			writePlan(r.stdout, problem.Plan)
		}
		onlyPlan := wire.Applied{Policies: []wire.Policy{}, Deleted: []string{}, Plan: problem.Plan}
		return onlyPlan, &exit{exitNotEnforced, errors.New(problem.Detail)}
	}
	if err != nil {
		return wire.Applied{}, err
	}

	if r.format == asTable {
		r.writePreview(preview)
	}
	if !preview.Plan.Accepted {
		return preview, &exit{exitNotEnforced, errors.New("refused, and nothing was stored: the limit would not hold everywhere. " +
			"Narrow a selector, or set clamp (cap --clamp) for a rate out of range, overwrite (cap --overwrite) for own_limit_unknown, " +
			"or allow_partial (cap --allow-partial) to limit only the QPs that can be")}
	}
	return preview, nil
}

// readPresent notes the policies as they are before the write, for the diff.
func (r *rollout) readPresent(write policyWrite) error {
	policies, err := r.policiesTouchedBy(write)
	r.before = map[string]*wire.Policy{}
	for i := range policies {
		r.before[policies[i].Name] = &policies[i]
	}
	// A tenant sees only its own policies, so one that is no tenant's shows that the caller is none.
	if len(policies) > 0 && policy.TenantOf(policies[0].Name) != "" {
		var caller wire.Identity
		caller, err = r.api.WhoAmI(r.ctx)
		r.tenant = caller.Tenant
	}
	return err
}

// mostReadByName is how many policies are worth a request each. More come from the list of all.
const mostReadByName = 10

// policiesTouchedBy returns the stored policies that a write may change, and perhaps others.
func (r *rollout) policiesTouchedBy(write policyWrite) (policies []wire.Policy, err error) {
	if write.prunes || len(write.names) > mostReadByName {
		return client.Collect(r.policies(""))
	}
	for _, name := range write.names {
		if policy.CheckName(name) != nil {
			continue // No policy has that name, and it may not fit in a path.
		}
		p, err := r.api.Policy(r.ctx, name, 0)
		// A name that is refused here is refused by the write too, which says better why.
		isAbsent := client.Is(err, wire.NotFound) || client.Is(err, wire.InvalidRequest) || client.Is(err, wire.Forbidden)
		switch {
		case err == nil:
			policies = append(policies, p)
		case !isAbsent:
			return nil, err
		}
	}
	return policies, nil
}

// present returns the policy that the user means by a name, as it was, or nil.
func (r *rollout) present(name string) *wire.Policy { return r.before[policy.Qualify(r.tenant, name)] }

func (r *rollout) specBefore(name string) *policy.Spec {
	if p := r.before[name]; p != nil {
		return &p.Spec
	}
	return nil
}

func (r *rollout) unchanged(p wire.Policy) bool {
	before := r.specBefore(p.Name)
	return before != nil && before.Equal(p.Spec)
}

// writePreview leaves out the policies that stay as they are.
func (r *rollout) writePreview(preview wire.Applied) {
	changed := map[string]bool{}
	for _, p := range preview.Policies {
		if !r.unchanged(p) {
			changed[p.Name] = true
			writeDiff(r.stdout, p.Name, r.specBefore(p.Name), &p.Spec)
		}
	}
	for _, name := range preview.Deleted {
		writeDiff(r.stdout, name, r.specBefore(name), nil)
	}
	if len(changed)+len(preview.Deleted) == 0 {
		r.stdout.Printf("No policy changes.\n")
		writeWarnings(r.stdout, preview.Plan.Warnings)
		return
	}
	plan := *preview.Plan
	plan.Groups = slices.DeleteFunc(slices.Clone(plan.Groups), func(g wire.Group) bool { return !changed[g.Policy] })
	writePlan(r.stdout, &plan)
}

// writeOutcome says how each policy fares after the write, and adds the warnings that the preview did not have.
func (r *rollout) writeOutcome(answer wire.Applied, previewed *wire.Plan) {
	reasons := r.whyUnlimited(answer.Policies)
	for i, p := range answer.Policies {
		done := "updated to"
		if before := r.before[p.Name]; before == nil {
			done = "created as"
		} else if before.Revision == p.Revision {
			done = "unchanged at"
		}
		r.stdout.Printf("policy %s %s revision %d, %s: %s.\n", p.Name, done, p.Revision, stateText(p.Status.State), verdict(p.Status))
		writeGroups(r.stdout, reasons[i])
	}
	for _, name := range answer.Deleted {
		r.stdout.Printf("policy %s deleted. \"qpacer rollback %s\" brings it back.\n", name, name)
	}

	wasShown := func(warning string) bool { return slices.Contains(previewed.Warnings, warning) }
	newWarnings := slices.DeleteFunc(slices.Clone(answer.Plan.Warnings), wasShown)
	writeWarnings(r.stdout, newWarnings)
}

// whyUnlimited returns, for each policy, the groups of QPs that lack its limit. That takes a request for each
// policy that has any, which in a large file may be hundreds.
func (r *rollout) whyUnlimited(policies []wire.Policy) [][]wire.Group {
	reasons := make([][]wire.Group, len(policies))
	var requests errgroup.Group
	requests.SetLimit(requestsAtOnce)
	for i, p := range policies {
		qps := p.Status.QPs
		someUnlimited := qps.Unsupported+qps.Rejected+qps.Pending > 0
		if !someUnlimited || p.Status.State == policy.StateConverging {
			continue
		}
		requests.Go(func() error {
			groups, err := r.api.Groups(r.ctx, p.Name)
			reasons[i] = troubled(groups)
			return err
		})
	}
	_ = requests.Wait() // The status has the numbers, so a failure to get the reasons need not hide the outcome.
	return reasons
}
