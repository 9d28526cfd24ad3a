package cli

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"qpacer/agent/linux"
	"qpacer/cmd/terminal"
)

func newDoctor() *cobra.Command {
	machine := linux.Config{Log: slog.New(slog.DiscardHandler)}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what could be limited on this host, or what is missing",
		Long: `Look at this host as "qpacer agent --enforce" would, with the rights of whoever runs it. It asks no
server and changes nothing. It exits 1 if something is missing.`,
		Example: "  sudo qpacer doctor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			checkup := linux.Examine(cmd.Context(), machine)
			out := terminal.New(cmd.OutOrStdout())
			out.Printf("This host\n")
			printChecks(out, checkup.Checks, checkup.Notes)
			for _, device := range checkup.Devices {
				out.Printf("%s (%s)\n", device.Name, cmp.Or(string(device.Model), string(device.Driver)))
				printChecks(out, device.Checks, device.Notes)
			}
			if !checkup.OK() {
				return errors.New("something is missing: see above")
			}
			return out.Err()
		},
	}
	addMachineFlags(cmd.Flags(), &machine)
	return cmd
}

func printChecks(out *terminal.Writer, checks []linux.Check, notes []string) {
	for _, check := range checks {
		verdict := terminal.Green.Of("ok     ")
		if !check.OK {
			verdict = terminal.Red.Of("missing")
		}
		out.Printf("  %s  %s\n", verdict, check.Text)
	}
	for _, note := range notes {
		out.Printf("  note     %s\n", note)
	}
}
