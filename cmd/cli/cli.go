// Package cli is qpacer's command line: its commands, flags and exit codes.
//
// root.go lists the commands. Those that talk to a server run through a remote, and those that write policies
// through a rollout. Package daemon does the work of the long-running ones.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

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

	// An error before the command has started comes from its flags or arguments, and so is misuse.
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

// split returns the errors that were joined into one, at any depth, or else just the error itself.
func split(err error) failures {
	several, wraps := err.(interface{ Unwrap() []error })
	if !wraps {
		return failures{err}
	}
	// fmt.Errorf can wrap several errors too, and splitting would lose the words around them.
	addsWords := failures(several.Unwrap()).Error() != err.Error()
	if addsWords {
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
