// Package cli is qpacer's command line: flags, exit codes and all that is written to a terminal.
package cli

import (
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	started := false
	root := newRoot()
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(readEnvironment(cmd.Flags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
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
	fmt.Fprintln(os.Stderr, "qpacer:", err)
	if code == exitMisuse {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return code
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

Settings are also environment variables: --database-url is QPACER_DATABASE_URL.
Exit codes: 0 done, 1 error, 2 misuse, 3 refused or not enforced.`,
		Example:       "  qpacer demo",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddGroup(&cobra.Group{ID: clientGroup, Title: "Working with a fleet:"}, &cobra.Group{ID: daemonGroup, Title: "Running qpacer:"})
	for _, cmd := range []*cobra.Command{newDemo(), newServe(), newSim(), newAgent(), newHealth()} {
		cmd.GroupID = daemonGroup
		root.AddCommand(cmd)
	}
	root.AddCommand(newToken())
	return root
}

// notFromEnvironment are the flags that say what one run does. A variable left in a shell must not prune.
var notFromEnvironment = []string{"filename", "prune", "dry-run", "help"}

// readEnvironment sets each flag that the command line leaves out from its variable, if that is set.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "QPACER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(variable)
		if value != "" && !flag.Changed && !slices.Contains(notFromEnvironment, flag.Name) && flags.Set(flag.Name, value) != nil {
			err = errors.Join(err, fmt.Errorf("%s: %q is not a valid %s", variable, value, flag.Value.Type()))
		}
	})
	return err
}
