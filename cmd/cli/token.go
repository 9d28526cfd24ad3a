package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"qpacer/cmd/daemon"
)

func newToken() *cobra.Command {
	cmd := &cobra.Command{Use: "token", Short: "Manage tokens"}
	cmd.AddCommand(newTokenShow())
	return cmd
}

func newTokenShow() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Print the admin token that a server on this machine generated",
		Example: `  export QPACER_TOKEN=$(qpacer token show)`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			token, err := daemon.AdminToken(dir)
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), token)
			return nil
		},
	}
	addDataDirFlag(cmd.Flags(), &dir)
	return cmd
}
