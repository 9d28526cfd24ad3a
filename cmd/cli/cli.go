// Package cli is qpacer's command line: its commands, flags and exit codes.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"qpacer/cmd/terminal"
)

// The exit codes.
const (
	exitDone = iota
	exitError
	exitMisuse
	exitNotEnforced
)

// exit is an error with an exit code of its own.
type exit struct {
	code int
	error
}

func (e *exit) Unwrap() error { return e.error }

func misuse(format string, args ...any) error { return &exit{exitMisuse, fmt.Errorf(format, args...)} }

// Main runs the command in os.Args, and returns its exit code.
func Main() int {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // asking for it would undo nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	started := false
	root := newRoot()
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmp.Or(readEnvironment(cmd), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	code := exitError
	if coded, ok := errors.AsType[*exit](err); ok {
		code = coded.code
	} else if !started {
		code = exitMisuse
	}
	stderr := terminal.New(os.Stderr)
	complain(stderr, err)
	if code == exitMisuse {
		stderr.Printf("Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return code
}

// failures are the errors of a run that went on after the first. Each gets a line of its own.
type failures []error

func (f failures) Error() string   { return errors.Join(f...).Error() }
func (f failures) Unwrap() []error { return f }

func (f failures) orNil() error {
	if len(f) == 0 {
		return nil
	}
	return f
}

// split returns the errors that were joined into one, at any depth, or else that one.
func split(err error) failures {
	several, wraps := err.(interface{ Unwrap() []error }) //nolint:errorlint // One that is wrapped has words of its own around it.
	if !wraps || failures(several.Unwrap()).Error() != err.Error() {
		return failures{err}
	}
	var all failures
	for _, inner := range several.Unwrap() {
		all = append(all, split(inner)...)
	}
	return all
}

func complain(stderr *terminal.Writer, err error) {
	for _, err := range split(err) {
		stderr.Printf("qpacer: %v\n", err)
	}
}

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
	for _, cmd := range []*cobra.Command{newTop(), newReport(), newGet(), newExplain(), newCap(), newDiff(), newApply(), newDelete(), newRollback(), newLabel(), newDrain(), newUndrain(), newImport(), newToken()} {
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

// refuseUnknownCommands makes them misuse, where cobra would print the help and exit 0.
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

// arguments accepts from least to most of them, and otherwise shows how the command is written.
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

// clientSettings are the only flags that client commands take from the environment. The others say what
// one run does, and a variable left in a shell must not prune, filter or rename.
var clientSettings = []string{"server", "token", "token-file", "tls-ca", "output", "wait", "data-dir"}

// readEnvironment sets each setting that the command line leaves out from its variable, if that is set.
func readEnvironment(cmd *cobra.Command) (err error) {
	flags := cmd.Flags()
	tokenGiven := flags.Changed("token")
	flags.VisitAll(func(flag *pflag.Flag) {
		isSetting := cmd.GroupID == daemonGroup && flag.Name != "help" || slices.Contains(clientSettings, flag.Name)
		if !isSetting || flag.Changed || flag.Name == "token-file" && tokenGiven {
			return
		}
		variable := "QPACER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && flags.Set(flag.Name, value) != nil {
			err = fmt.Errorf("%s: %q is not a valid %s", variable, value, flag.Value.Type())
		}
	})
	return err
}
