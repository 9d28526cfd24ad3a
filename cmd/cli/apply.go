package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"qpacer/internal/timespec"
	"qpacer/wire"
)

// lifetime is the value of --ttl: a duration, never, or "" if it is not given.
type lifetime string

const never lifetime = "never"

func (l *lifetime) Type() string   { return "duration" }
func (l *lifetime) String() string { return string(*l) }

func (l *lifetime) Set(text string) error {
	*l = lifetime(strings.ToLower(text))
	if *l == never {
		return nil
	}
	if d, err := timespec.ParseDuration(text); err != nil || d == 0 {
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
		return r.carryOut(r.writeOf(set))
	})
	r.addReplaceFlag(cmd)
	files.add(cmd)
	cmd.Flags().Var(&ttl, "ttl", "make each policy expire this long from now, or never, whatever its file says")
	return cmd
}
