package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The groups of commands in the help.
const (
	clientGroup = "client"
	daemonGroup = "daemon"
)

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "qpacer",
		Short: "Rate limits on an RDMA fleet's queue pairs, confirmed by the devices",
		Long: `qpacer sets transmit rate limits on the queue pairs (QPs) of an RDMA fleet, by policy.
A limit is either confirmed by the device or reported as not enforced, with the reason.

Settings are also environment variables: --server is QPACER_SERVER, and --token QPACER_TOKEN.
Exit codes: 0 done, 1 error, 2 misuse, 3 refused or not enforced.`,
		Example: `  qpacer demo
  qpacer top
  qpacer cap noisy 5Gbps --qps tenant=batch --ttl 2h --dry-run
  qpacer apply -f policies/ --prune --owner git`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddGroup(&cobra.Group{ID: clientGroup, Title: "Working with a fleet:"}, &cobra.Group{ID: daemonGroup, Title: "Running qpacer:"})
	for _, cmd := range []*cobra.Command{newDemo(), newServe(), newSim(), newAgent(), newRun(), newDoctor(), newHealth()} {
		cmd.GroupID = daemonGroup
		root.AddCommand(cmd)
	}
	clientCommands := []*cobra.Command{
		newTop(), newReport(), newGet(), newExplain(),
		newCap(), newDiff(), newApply(), newDelete(), newRollback(),
		newLabel(), newDrain(), newUndrain(), newImport(), newToken(),
	}
	for _, cmd := range clientCommands {
		cmd.GroupID = clientGroup
		root.AddCommand(cmd)
	}
	root.AddCommand(newVersion())

	root.SetVersionTemplate("qpacer {{.Version}}\n")
	root.SetGlobalNormalizationFunc(normalizeFlag)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown && !cmd.HasSubCommands() {
			return fmt.Errorf("%w: write it as: %s", err, cmd.UseLine())
		}
		return err
	})
	root.InitDefaultCompletionCmd()
	refuseUnknownCommands(root)
	return root
}

// refuseUnknownCommands makes an unknown or missing subcommand misuse, where cobra would print the help and exit 0.
func refuseUnknownCommands(cmd *cobra.Command) {
	for _, inner := range cmd.Commands() {
		refuseUnknownCommands(inner)
	}
	if !cmd.HasSubCommands() {
		return
	}
	cmd.SuggestionsMinimumDistance = 2
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		if kind, name, isPath := strings.Cut(args[0], "/"); isPath {
			if inner, _, err := cmd.Find([]string{kind}); err == nil && inner != cmd {
				return misuse("write it with a space: %s %s %s", cmd.CommandPath(), kind, name)
			}
		}
		if like := cmd.SuggestionsFor(args[0]); len(like) > 0 {
			return misuse("unknown command %q for %q: did you mean %s?", args[0], cmd.CommandPath(), strings.Join(like, " or "))
		}
		return misuse("unknown command %q for %q: use one of %s", args[0], cmd.CommandPath(), subcommands(cmd))
	}
	if !cmd.Runnable() {
		cmd.RunE = func(cmd *cobra.Command, _ []string) error {
			if !cmd.HasParent() {
				return cmd.Help()
			}
			return misuse("%s needs one of %s", cmd.Name(), subcommands(cmd))
		}
	}
}

func subcommands(cmd *cobra.Command) string {
	var names []string
	for _, inner := range cmd.Commands() {
		names = append(names, inner.Name())
	}
	return strings.Join(names, ", ")
}

// arguments accepts a number of arguments from least to most, and otherwise shows how the command is written.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return misuse("write it as: %s", cmd.UseLine())
		}
		return nil
	}
}

// flagAliases are the API's and kubectl's names for flags.
var flagAliases = map[string]string{"device-selector": "devices", "qp-selector": "qps", "to-revision": "revision"}

func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	name = strings.ReplaceAll(name, "_", "-")
	return pflag.NormalizedName(cmp.Or(flagAliases[name], name))
}
