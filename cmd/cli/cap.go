package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/internal/rules"
	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/wire"
)

// capOwner keeps an emergency cap from replacing, or being pruned with, the policies from files.
const capOwner = "cap"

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
		send := func(options client.Options) (wire.Applied, error) {
			p := wire.Policy{Spec: spec}
			if present := r.present(spec.Name); present != nil {
				p.ExpiresAt = present.ExpiresAt
			}
			ttl.override(&p)
			answer, err := r.api.Apply(r.ctx, wire.Apply{Policies: []wire.Policy{p}, Owner: spec.Owner}, options)
			// The server skips a policy whose expiry has passed.
			if err == nil && len(answer.Policies) == 0 {
				err = &exit{exitNotEnforced, errors.New("nothing was stored, as the cap has just expired: give --ttl")}
			}
			return answer, err
		}
		return r.carryOut(policyWrite{names: []string{spec.Name}, send: send})
	})

	flags := cmd.Flags()
	r.addReplaceFlag(cmd)
	addQPsFlag(cmd, &spec.QPSelector)
	addDevicesFlag(cmd, &spec.DeviceSelector)
	addFieldFlags(cmd, &spec)
	flags.Var(&ttl, "ttl", "lift the limit by itself after this long, such as 2h, or never (default: keep the present expiry)")
	flags.StringVar((*string)(&spec.Scope), "scope", string(policy.ScopeQP), "what shares the rate: qp, device or fleet")
	flags.StringArrayVar(&shares, "share", nil, "with --share-by, one value's `SHARE`, such as 'llm: weight=2 guarantee=200Gbps'; may be repeated")
	var scopes []policy.Scope
	for _, words := range wording.Scopes {
		scopes = append(scopes, words.Scope)
	}
	completeFlag(cmd, "scope", scopes...)
	return cmd
}
