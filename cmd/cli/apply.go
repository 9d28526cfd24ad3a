package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/internal/rules"
	"qpacer/internal/timespec"
	"qpacer/policy"
	"qpacer/wire"
)

// capOwner keeps an emergency cap from replacing, or being pruned with, the policies from files.
const capOwner = "cap"

// lifetime is the value of --ttl: a duration, never, or "" if it is not given.
type lifetime string

const never lifetime = "never"

func (l *lifetime) Type() string   { return "duration" }
func (l *lifetime) String() string { return string(*l) }

func (l *lifetime) Set(text string) error {
	*l = lifetime(strings.ToLower(text))
	if d, err := timespec.ParseDuration(text); *l != never && (err != nil || d == 0) {
		return errors.New("write it as 90s, 30m, 2h or 7d, or as never")
	}
	return nil
}

// override replaces a policy's expiry, if the flag is given.
func (l *lifetime) override(p *wire.Policy) {
	switch *l {
	case "":
	case never:
		p.TTL = ""
		p.ExpiresAt = nil
	default:
		p.TTL = string(*l)
		p.ExpiresAt = nil
	}
}

func addFilenameFlag(cmd *cobra.Command, paths *[]string, usage string) {
	cmd.Flags().StringArrayVarP(paths, "filename", "f", nil, usage+"; may be repeated")
}

// policyFlags name the set of policies that apply and diff send.
type policyFlags struct {
	set   wire.Apply
	paths []string
}

func (f *policyFlags) add(cmd *cobra.Command) {
	addFilenameFlag(cmd, &f.paths, "a `FILE` or folder of policies, or - for standard input")
	cmd.Flags().BoolVar(&f.set.Prune, "prune", false, "delete the owner's policies that are not in the files")
	cmd.Flags().StringVar(&f.set.Owner, "owner", "", "the `NAME` of whoever manages these policies; another owner's are never replaced")
}

func (f *policyFlags) check(_ *cobra.Command, args []string) error {
	switch {
	case len(args) > 0:
		return misuse("put -f before each file, or give their folder: -f %s", args[0])
	case len(f.paths) == 0:
		return misuse("name the policies with -f FILE, -f FOLDER or -f -")
	case f.set.Prune && strings.TrimSpace(f.set.Owner) == "":
		return misuse("--prune deletes only one owner's policies: add --owner NAME")
	}
	return nil
}

func (f *policyFlags) read() (set wire.Apply, err error) {
	set = f.set
	set.Policies, err = readPolicies(f.paths)
	return set, err
}

func newApply() *cobra.Command {
	var files policyFlags
	var ttl lifetime
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Store the policies in files, all or none, and wait for the devices",
		Long: `Show how the files' policies differ from the server's and what that will do, store them all or none,
and wait for the hosts to confirm. A file holds one policy, a list, or several YAML documents, in
YAML or JSON. A folder stands for the .yaml, .yml and .json files in it and below it.

Exit 3 means refused, or stored but degraded or not yet confirmed. A policy whose expires_at has passed
is skipped with a warning.`,
		Example: `  qpacer apply -f train.yaml --dry-run
  qpacer apply -f policies/ --prune --owner git
  qpacer get policies -o yaml | qpacer apply -f -`,
		Args: files.check,
	}
	r := newRollout(cmd)
	cmd.RunE = r.run(func([]string) error {
		set, err := files.read()
		if err != nil {
			return err
		}
		for i := range set.Policies {
			ttl.override(&set.Policies[i])
		}
		return r.carryOut(func(options client.Options) (wire.Applied, error) { return r.api.Apply(r.ctx, set, options) })
	})
	r.addReplaceFlag(cmd)
	files.add(cmd)
	cmd.Flags().Var(&ttl, "ttl", "make each policy expire this long from now, or never, whatever its file says")
	return cmd
}

func newCap() *cobra.Command {
	spec := policy.Spec{Owner: capOwner}
	var ttl lifetime
	var shares []string
	cmd := &cobra.Command{
		Use:   "cap NAME RATE --qps SELECTOR",
		Short: "Limit some QPs now, with no file",
		Long: `Create or replace one policy from flags, as apply would from a file. RATE is for each QP, unless
--scope shares it. Its owner is "cap", so it cannot replace another owner's policy, and their
pruning leaves it alone. "qpacer delete policy NAME" undoes it. A cap that exists keeps its expiry
unless --ttl is given.

Exit 3 means refused, or stored but degraded, not yet confirmed, or limiting no QP.`,
		Example: `  qpacer cap noisy 5Gbps --qps tenant=batch --dry-run
  qpacer cap noisy 5Gbps --qps tenant=batch --ttl 2h
  qpacer cap noisy 100Gbps --qps tenant=batch --devices rack=r1 --scope fleet
  qpacer cap uplinks 400Gbps --qps tenant --scope fleet --per rack --share-by tenant --share 'llm: weight=2 guarantee=100Gbps'`,
		Args:              arguments(2, 2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	r := newRollout(cmd)
	cmd.RunE = r.run(func(args []string) error {
		if spec.QPSelector == "" && spec.DeviceSelector == "" && !spec.MatchAll {
			return misuse("say what to limit: --qps SELECTOR, --devices SELECTOR or --match-all")
		}
		spec.Name = args[0]
		spec.Rate = args[1]
		var err error
		spec.Shares, err = policy.ParseShares(strings.Join(shares, ";"))
		if err != nil {
			return misuse("--share: %v", err)
		}
		if _, err := rules.Compile(spec, 0); err != nil {
			return misuse("%v", err)
		}
		r.mustLimit = true
		return r.carryOut(func(options client.Options) (wire.Applied, error) {
			p := wire.Policy{Spec: spec}
			if present := r.present(spec.Name); present != nil {
				p.ExpiresAt = present.ExpiresAt
			}
			ttl.override(&p)
			answer, err := r.api.Apply(r.ctx, wire.Apply{Policies: []wire.Policy{p}, Owner: spec.Owner}, options)
			if err == nil && len(answer.Policies) == 0 {
				err = &exit{exitNotEnforced, errors.New("nothing was stored, as the cap has just expired: give --ttl")}
			}
			return answer, err
		})
	})
	flags := cmd.Flags()
	r.addReplaceFlag(cmd)
	addQPsFlag(cmd, &spec.QPSelector)
	addDevicesFlag(cmd, &spec.DeviceSelector)
	addFieldFlags(cmd, &spec)
	flags.Var(&ttl, "ttl", "lift the limit by itself after this long, such as 2h, or never (default: keep the present expiry)")
	flags.StringVar((*string)(&spec.Scope), "scope", string(policy.ScopeQP), "what shares the rate: qp, device or fleet")
	flags.StringArrayVar(&shares, "share", nil, "with --share-by, one value's `SHARE`, such as 'llm: weight=2 guarantee=200Gbps'; may be repeated")
	completeFlag(cmd, "scope", policy.ScopeQP, policy.ScopeDevice, policy.ScopeFleet)
	return cmd
}

func newRollback() *cobra.Command {
	var revision int64
	cmd := &cobra.Command{
		Use:   "rollback NAME [--revision N]",
		Short: "Return a policy to an earlier revision, also after a delete",
		Long: `Store an earlier revision's content as a new revision: by default the one before the present, or the
last of a deleted policy. "qpacer get revisions NAME" lists them. A rollback is never refused.`,
		Example: `  qpacer rollback train
  qpacer rollback train --revision 7 --dry-run`,
		Args: policyArguments(1, 1),
	}
	r := newRollout(cmd)
	cmd.ValidArgsFunction = r.policyNames(1)
	cmd.RunE = r.run(func(args []string) error {
		var to wire.Rollback
		if cmd.Flags().Changed("revision") {
			to.Revision = &revision
		}
		return r.carryOut(func(options client.Options) (wire.Applied, error) {
			// "The one before" must not come to mean another revision than the diff showed.
			if present := r.present(args[0]); present != nil {
				options.IfRevision = present.Revision
			}
			p, err := r.api.Rollback(r.ctx, args[0], to, options)
			plan := p.Plan
			p.Plan = nil
			p.Warnings = nil
			return wire.Applied{Policies: []wire.Policy{p}, Deleted: []string{}, Plan: plan}, err
		})
	})
	cmd.Flags().Int64Var(&revision, "revision", 0, "the `NUMBER` of the revision to return to (also --to-revision)")
	return cmd
}
