package cli

import (
	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/wire"
)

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
		send := func(options client.Options) (wire.Applied, error) {
			// "The one before" must not come to mean another revision than the diff showed.
			if present := r.present(args[0]); present != nil {
				options.IfRevision = present.Revision
			}
			p, err := r.api.Rollback(r.ctx, args[0], to, options)

			// The answer takes the shape of an apply's, which has the plan beside the policies.
			plan := p.Plan
			p.Plan = nil
			p.Warnings = nil
			return wire.Applied{Policies: []wire.Policy{p}, Deleted: []string{}, Plan: plan}, err
		}
		return r.carryOut(policyWrite{names: args, send: send})
	})
	cmd.Flags().Int64Var(&revision, "revision", 0, "the `NUMBER` of the revision to return to (also --to-revision)")
	return cmd
}
