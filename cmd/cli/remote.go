package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/internal/wording"
	"qpacer/wire"
)

// requestsAtOnce bounds a command that has many requests to make.
const requestsAtOnce = 4

// format is the value of --output.
type format string

const (
	asTable format = "table"
	asJSON  format = "json"
	asYAML  format = "yaml"
	asCSV   format = "csv"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(name string) error {
	*f = format(strings.ToLower(name))
	if !slices.Contains([]format{asTable, asJSON, asYAML, asCSV}, *f) {
		return errors.New("use table, json, yaml or csv")
	}
	return nil
}

// remote is one run of a client command: its flags, its server and its output.
type remote struct {
	connection
	format format
	// offersCSV is set by commands that write one table, and change nothing.
	offersCSV bool

	ctx            context.Context
	api            *client.Client
	stdout, stderr *terminal.Writer
}

// newRemote gives a command, and those below it, the flags of a client.
func newRemote(cmd *cobra.Command) *remote {
	r := &remote{format: asTable}
	r.addFlags(cmd.PersistentFlags())
	cmd.PersistentFlags().VarP(&r.format, "output", "o", "table, json or yaml")
	completeFlag(cmd, "output", asTable, asJSON, asYAML)
	return r
}

// connect sets up the client and the output from the flags. It sends nothing.
func (r *remote) connect(cmd *cobra.Command) error {
	servers, badServer := r.servers()
	token, badToken := r.secret()
	transport, badCA := httpClient(r.tlsCA)
	r.ctx = cmd.Context()
	r.api = client.New(servers, token, transport)
	r.stdout = terminal.New(cmd.OutOrStdout())
	r.stderr = terminal.New(cmd.ErrOrStderr())
	return cmp.Or(badServer, badToken, badCA)
}

var errNoCSV = misuse("only reports and lists come as csv: use table, json or yaml")

// offerCSV lets the command, and those below it, take -o csv.
func (r *remote) offerCSV(cmd *cobra.Command) {
	r.offersCSV = true
	cmd.PersistentFlags().Lookup("output").Usage = "table, json, yaml or csv"
}

// run makes a command's RunE, which connects, calls do, and adds advice to its error.
func (r *remote) run(do func(args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if r.format == asCSV && !r.offersCSV {
			return errNoCSV
		}
		if err := r.connect(cmd); err != nil {
			return err
		}
		if err := do(args); err != nil {
			return r.advise(err)
		}
		return r.stdout.Err()
	}
}

// advise adds to an error what to do about it on the command line.
func (r *remote) advise(err error) error {
	if several := split(err); len(several) > 1 {
		for i := range several {
			several[i] = r.advise(several[i])
		}
		return several
	}
	problem, isProblem := errors.AsType[*wire.Problem](err)
	failed, isNetwork := errors.AsType[*url.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	case untrusted:
		return fmt.Errorf("cannot trust the server at %s (%w): pass its authority with --tls-ca", r.server, failed.Err)
	case isNetwork:
		return fmt.Errorf(`cannot reach the server at %s (%w): check --server or QPACER_SERVER, or start one with "qpacer demo"`, r.server, failed.Err)
	case !isProblem:
		return err
	case problem.Code == wire.Unauthenticated:
		return fmt.Errorf("the server at %s does not accept the token: check --token, --token-file or QPACER_TOKEN", r.server)
	case problem.Code == wire.Unenforceable:
		return &exit{exitNotEnforced, err}
	}
	return errors.New(wording.ForCommand(err.Error(), problem.Remedy))
}

// each calls do for every item, and returns all the failures. It goes on after an item fails, unless the rest would fail alike.
func each[T any](items []T, do func(T) error) error {
	var failed failures
	for _, item := range items {
		err := do(item)
		if err == nil {
			continue
		}
		failed = append(failed, split(err)...)
		_, isNetwork := errors.AsType[*url.Error](err)
		isDenied := client.Is(err, wire.Unauthenticated) || client.Is(err, wire.Forbidden)
		if isNetwork || isDenied {
			break
		}
	}
	return failed.orNil()
}

// show writes a value as JSON or YAML, or else leaves it to table.
func show[T any](r *remote, value T, table func()) error {
	switch r.format {
	case asJSON:
		return r.stdout.JSON(value)
	case asYAML:
		return r.stdout.YAML(value)
	case asCSV:
		return errNoCSV
	}
	table()
	return nil
}

// showData is show for a command that has already written its text as it went.
func showData[T any](r *remote, value T) error { return show(r, value, func() {}) }

// showList writes items in the API's form of a list, or as a table.
func showList[T any](r *remote, noun string, items []T, table func([]T) *terminal.Table) error {
	switch r.format {
	case asYAML:
		return terminal.YAMLItems(r.stdout, items)
	case asCSV:
		r.stdout.CSV(table(items))
		return nil
	}
	return show(r, wire.List[T]{Items: append([]T{}, items...)}, func() {
		if len(items) == 0 {
			r.stderr.Printf("No %s.\n", noun)
		} else {
			r.stdout.Table(table(items))
		}
	})
}

// say writes what only the table format has.
func (r *remote) say(format string, args ...any) {
	if r.format == asTable {
		r.stdout.Printf(format, args...)
	}
}
