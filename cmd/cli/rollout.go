package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/control"
	"qpacer/policy"
	"qpacer/wire"
)

const (
	// waitDefault outlasts a host's lease, so that a lost host is reported as such.
	waitDefault      = 30 * time.Second
	progressInterval = 200 * time.Millisecond
	progressColumns  = 24
)

// rollout makes a write of policies: it shows the diff and the plan, stores it, and reports what the hosts confirm.
type rollout struct {
	*remote
	dryRun  bool
	replace bool
	wait    time.Duration
	// mustLimit makes a policy that limits no QP a failure.
	mustLimit bool
	// before holds the policies as they were, by name.
	before map[string]*wire.Policy
	// tenant is the token's, if that has any policies.
	tenant string
}

// policyWrite sends a write, or its dry run.
type policyWrite func(client.Options) (wire.Applied, error)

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
		err = errors.Join(err, show(r.remote, answer, func() {}))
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
		switch state := p.Status.State; {
		case state == policy.StateConverging || state == policy.StateDegraded:
			unconfirmed = append(unconfirmed, fmt.Sprintf("%s is %s", p.Name, state))
		case r.mustLimit && limitsNothing(p.Status.QPs):
			unconfirmed = append(unconfirmed, p.Name+" limits nothing")
		}
	}
	if len(unconfirmed) > 0 {
		return errors.Join(r.stillHeld(answer.Holders), &exit{exitNotEnforced, fmt.Errorf(`stored, but not enforced: %s. "qpacer get policy NAME" follows it`, strings.Join(unconfirmed, ", "))})
	}
	return r.stillHeld(answer.Holders)
}

// limitsNothing reports whether no QP has the policy's rate, or is about to get it.
func limitsNothing(qps policy.Counts) bool { return qps.Enforced+qps.Exempt+qps.Pending == 0 }

// store returns the server's last answer, which has a plan also where the write is refused.
func (r *rollout) store(write policyWrite) (wire.Applied, error) {
	if r.wait < 0 || r.wait > control.MaxWait {
		return wire.Applied{}, misuse("--wait: give from 0s to %s", span(control.MaxWait))
	}
	if err := r.readPresent(); err != nil {
		return wire.Applied{}, err
	}
	preview, err := write(client.Options{DryRun: true, Replace: r.replace})
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Field == "replace" && problem.Plan != nil {
		if r.format == asTable {
			writePlan(r.stdout, problem.Plan)
		}
		return wire.Applied{Policies: []wire.Policy{}, Deleted: []string{}, Plan: problem.Plan}, &exit{exitNotEnforced, errors.New(problem.Detail)}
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
	if r.dryRun {
		r.say("Dry run: nothing was stored.\n")
		return preview, nil
	}
	stop := r.showProgress(preview)
	answer, err := write(client.Options{Wait: r.wait, Replace: r.replace})
	stop()
	if _, answered := errors.AsType[*wire.Problem](err); err != nil && !answered {
		r.stderr.Printf("The change may have been stored: \"qpacer get policies\" tells.\n")
	}
	if err == nil && r.format == asTable {
		r.writeOutcome(answer, preview.Plan)
	}
	return answer, err
}

func (r *rollout) readPresent() error {
	policies, err := client.Collect(r.policies(""))
	r.before = map[string]*wire.Policy{}
	for i := range policies {
		r.before[policies[i].Name] = &policies[i]
	}
	if len(policies) > 0 && policy.TenantOf(policies[0].Name) != "" {
		var caller wire.Identity
		caller, err = r.api.WhoAmI(r.ctx)
		r.tenant = caller.Tenant
	}
	return err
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

func (r *rollout) writeOutcome(answer wire.Applied, previewed *wire.Plan) {
	for _, p := range answer.Policies {
		done := "updated to"
		if before := r.before[p.Name]; before == nil {
			done = "created as"
		} else if before.Revision == p.Revision {
			done = "unchanged at"
		}
		r.stdout.Printf("policy %s %s revision %d, %s: %s.\n", p.Name, done, p.Revision, stateText(p.Status.State), verdict(p.Status))
		if qps := p.Status.QPs; p.Status.State != policy.StateConverging && qps.Unsupported+qps.Rejected+qps.Pending > 0 {
			// The line above has the numbers, so a failure to get the reasons need not hide the outcome.
			groups, _ := r.api.Groups(r.ctx, p.Name)
			writeGroups(r.stdout, troubled(groups))
		}
	}
	for _, name := range answer.Deleted {
		r.stdout.Printf("policy %s deleted. \"qpacer rollback %s\" brings it back.\n", name, name)
	}
	writeWarnings(r.stdout, slices.DeleteFunc(slices.Clone(answer.Plan.Warnings), func(w string) bool { return slices.Contains(previewed.Warnings, w) }))
}

// showProgress draws a bar on a terminal until stop is called. The bar has no part in the outcome,
// which is the write's own answer.
func (r *rollout) showProgress(preview wire.Applied) (stop func()) {
	if !r.stderr.IsTerminal() {
		return func() {}
	}
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer r.stderr.Status("")
		ticker := time.NewTicker(progressInterval)
		defer ticker.Stop()
		for start := time.Now(); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if hosts, ok := r.awaited(ctx, preview.Policies); ok {
				all := hosts.All()
				bar := terminal.Bar(uint64(hosts.Acknowledged), uint64(all), progressColumns)
				r.stderr.Status("%s %d/%d hosts confirmed, %s", terminal.Cyan.Of(bar), hosts.Acknowledged, all, span(time.Since(start)))
			} else {
				r.stderr.Status("Waiting for the hosts, %s", span(time.Since(start)))
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// awaited returns the hosts of the first changed policy that is stored and still converging.
func (r *rollout) awaited(ctx context.Context, written []wire.Policy) (policy.HostCounts, bool) {
	for _, p := range written {
		if r.unchanged(p) {
			continue
		}
		now, err := r.api.Policy(ctx, p.Name, 0)
		if before := r.before[p.Name]; err != nil || before != nil && before.Revision == now.Revision {
			break
		}
		if now.Status.State == policy.StateConverging {
			return now.Status.Hosts, true
		}
	}
	return policy.HostCounts{}, false
}
