package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/wire"
)

// completionTimeout keeps a dead server from freezing the shell.
const completionTimeout = 2 * time.Second

func completeFlag[T ~string](cmd *cobra.Command, flag string, values ...T) {
	var choices []string
	for _, value := range values {
		choices = append(choices, string(value))
	}
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // fails only for no such flag
}

// completeNames offers the names in a list of the server's, for the first so many arguments.
func completeNames[T any](r *remote, most int, list pages[T], name func(T) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) >= most {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if err := readEnvironment(cmd); err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if err := r.connect(cmd); err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}

		ctx, cancel := context.WithTimeout(r.ctx, completionTimeout)
		defer cancel()
		r.ctx = ctx
		for item, err := range client.All(list) {
			if err == nil && strings.HasPrefix(name(item), typed) {
				names = append(names, terminal.Escape(name(item)))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (r *remote) policyNames(most int) cobra.CompletionFunc {
	return completeNames(r, most, r.policies(""), func(p wire.Policy) string { return p.Name })
}

func (r *remote) hostNames(most int) cobra.CompletionFunc {
	return completeNames(r, most, r.hosts, func(h wire.Host) string { return h.Name })
}

func (r *remote) deviceNames(most int) cobra.CompletionFunc {
	return completeNames(r, most, r.devices(""), func(d wire.Device) string { return d.Host + "/" + d.Name })
}

func (r *remote) tokenNames() cobra.CompletionFunc {
	return completeNames(r, many, r.tokens, func(t wire.Token) string { return t.Name })
}
