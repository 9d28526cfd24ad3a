package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/control/plan"
	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/wire"
)

func newDiff() *cobra.Command {
	var files policyFlags
	cmd := &cobra.Command{
		Use:   "diff -f FILE",
		Short: "Show what applying files would change, with a viewer's token too",
		Long: `Show how the files' policies differ from the server's and what that would do, as apply does, and store
nothing. A viewer's token is enough. A policy with a ttl always differs, as applying it starts that again.
Exit 0 means that nothing would change, and 3 that something would, or that the files would be refused.`,
		Example: `  qpacer diff -f train.yaml
  qpacer diff -f policies/ --prune --owner git`,
		Args: files.check,
	}
	r := &rollout{remote: newRemote(cmd), dryRun: true}
	cmd.RunE = r.run(func([]string) error {
		set, err := files.read()
		if err != nil {
			return err
		}
		changes := 0
		write := r.writeOf(set)
		write.send = func(options client.Options) (wire.Applied, error) {
			preview, err := r.api.Apply(r.ctx, set, options)
			changed := slices.DeleteFunc(slices.Clone(preview.Policies), r.unchanged)
			changes = len(changed) + len(preview.Deleted)
			return preview, err
		}
		err = r.carryOut(write)
		if err == nil && changes > 0 {
			return &exit{exitNotEnforced, fmt.Errorf("applying this would make %s", plan.Count(changes, "policy change"))}
		}
		return err
	})
	files.add(cmd)
	return cmd
}

// fieldChange is a field of a policy that differs. A side is "" where the field has its default.
type fieldChange struct{ key, before, after string }

// diffSpecs compares two normalised specs, either of which may be nil.
func diffSpecs(before, after *policy.Spec) (changes []fieldChange) {
	for _, field := range wording.FieldsInFileOrder {
		if field.Key == "name" { // The name is in the heading.
			continue
		}
		change := fieldChange{field.Key, spellField(before, field), spellField(after, field)}
		if change.before != change.after {
			changes = append(changes, change)
		}
	}
	return changes
}

// spellField returns "" for a field that has its default, and for every field of a nil spec.
func spellField(spec *policy.Spec, field wording.Field) string {
	switch {
	case spec == nil:
		return ""
	case field.Key == "scope" && spec.Scope == policy.ScopeQP:
		return ""
	case field.Key == "expires_at" && spec.ExpiresAt != nil:
		return spellExpiry(*spec.ExpiresAt)
	}
	return field.Text(spec)
}

func spellExpiry(moment time.Time) string {
	left := time.Until(moment)
	if left <= 0 {
		return timestamp(moment)
	}
	return fmt.Sprintf("%s (in %s)", timestamp(moment), span(left))
}

// writeDiff shows what becomes of one policy.
func writeDiff(w *terminal.Writer, name string, before, after *policy.Spec) {
	heading := terminal.Yellow.Of("~ policy " + name)
	if before == nil {
		heading = terminal.Green.Of("+ policy " + name)
	} else if after == nil {
		heading = terminal.Red.Of("- policy " + name)
	}
	w.Printf("%s\n", heading)
	for _, field := range diffSpecs(before, after) {
		if field.before != "" {
			w.Printf("%s\n", terminal.Red.Of("-   "+field.key+": "+field.before))
		}
		if field.after != "" {
			w.Printf("%s\n", terminal.Green.Of("+   "+field.key+": "+field.after))
		}
	}
}
