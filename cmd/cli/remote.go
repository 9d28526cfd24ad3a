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

// run makes a command's RunE.
func (r *remote) run(do func(args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if r.format == asCSV && !r.offersCSV {
			return errNoCSV
		}
		if err := r.connect(cmd); err != nil {
			return err
		}
		return cmp.Or(r.advise(do(args)), r.stdout.Err())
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

// each goes on after an item fails, unless the rest would fail alike.
func each[T any](items []T, do func(T) error) error {
	var failed failures
	for _, item := range items {
		if err := do(item); err != nil {
			failed = append(failed, split(err)...)
			if _, isNetwork := errors.AsType[*url.Error](err); isNetwork || client.Is(err, wire.Unauthenticated) || client.Is(err, wire.Forbidden) {
				break
			}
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

// pages is a list of the API's.
type pages[T any] = func(client.Page) (wire.List[T], error)

// fetchList shows a list: all of it, or with a limit its first items.
func fetchList[T any](r *remote, noun string, limit uint, list pages[T], table func([]T) *terminal.Table) error {
	var items []T
	var note string
	defer func() { r.writeNote(note) }()
	for item, err := range client.All(keepingNote(list, &note)) {
		if err != nil {
			return err
		}
		if limit > 0 && uint(len(items)) == limit {
			defer r.stderr.Printf("There are more %s: --limit 0 shows them all.\n", noun)
			break
		}
		items = append(items, item)
	}
	return showList(r, noun, items, table)
}

func (r *remote) policies(owner string) pages[wire.Policy] {
	return func(page client.Page) (wire.List[wire.Policy], error) { return r.api.Policies(r.ctx, owner, page) }
}

func (r *remote) hosts(page client.Page) (wire.List[wire.Host], error) {
	return r.api.Hosts(r.ctx, page)
}

func (r *remote) tokens(page client.Page) (wire.List[wire.Token], error) {
	return r.api.Tokens(r.ctx, page)
}

func (r *remote) devices(selector string) pages[wire.Device] {
	return func(page client.Page) (wire.List[wire.Device], error) { return r.api.Devices(r.ctx, selector, page) }
}

func (r *remote) qps(filter client.Filter) pages[wire.QP] {
	return func(page client.Page) (wire.List[wire.QP], error) { return r.api.QPs(r.ctx, filter, page) }
}

func (r *remote) usage(by string, filter client.Filter) pages[wire.Usage] {
	return func(page client.Page) (wire.List[wire.Usage], error) { return r.api.Usage(r.ctx, by, filter, page) }
}

func (r *remote) pools(name string) pages[wire.Pool] {
	return func(page client.Page) (wire.List[wire.Pool], error) { return r.api.Pools(r.ctx, name, page) }
}

func (r *remote) grants(name string) pages[wire.HostGrant] {
	return func(page client.Page) (wire.List[wire.HostGrant], error) { return r.api.Grants(r.ctx, name, page) }
}

// say writes what only the table format has.
func (r *remote) say(format string, args ...any) {
	if r.format == asTable {
		r.stdout.Printf(format, args...)
	}
}
