package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/rdma"
)

// selectorFlag narrows when it is repeated, and refuses to be empty: either slip would otherwise widen a cap.
type selectorFlag string

func (s *selectorFlag) String() string { return string(*s) }
func (s *selectorFlag) Type() string   { return "selector" }

func (s *selectorFlag) Set(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("give a selector, or leave the flag out")
	}
	*s = selectorFlag(strings.TrimPrefix(string(*s)+","+text, ","))
	return nil
}

func addDevicesFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().Var((*selectorFlag)(selector), "devices", "a `SELECTOR` of devices, such as driver=bnxt_re,rack=r1 (also --device-selector)")
}

func addQPsFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().Var((*selectorFlag)(selector), "qps", "a `SELECTOR` of QPs, such as tenant=train,type=RC (also --qp-selector)")
}

func (r *remote) addFilterFlags(cmd *cobra.Command, filter *client.Filter) {
	addDevicesFlag(cmd, &filter.DeviceSelector)
	addQPsFlag(cmd, &filter.QPSelector)
	cmd.Flags().StringVar(&filter.Policy, "policy", "", "only the QPs that the policy of this `NAME` wins")
	cmd.Flags().StringVar(&filter.Status, "status", "", "only the QPs with this `STATUS`: "+rdma.Join(policy.QPStatuses))
	completeFlag(cmd, "status", policy.QPStatuses...)
	_ = cmd.RegisterFlagCompletionFunc("policy", r.policyNames(many)) // fails only for no such flag
}

func addDryRunFlag(cmd *cobra.Command, dryRun *bool) {
	cmd.PersistentFlags().BoolVar(dryRun, "dry-run", false, "show what would happen, and store nothing")
}
