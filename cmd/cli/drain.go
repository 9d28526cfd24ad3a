package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/wire"
)

func newDrain() *cobra.Command {
	return withMaintenance(true, &cobra.Command{
		Use:   "drain HOST...",
		Short: "Put hosts in maintenance, so that they cost nothing while they are away",
		Long: `While a host in maintenance is away it degrades no policy, raises no finding, and its part of every
budget goes to the other hosts. While it is connected it is treated as any other. No job is stopped.

A host that is only cut off keeps sending within its last limits, so drain one that is off, or about to be.`,
		Example: "  qpacer drain gpu-3 gpu-4",
	})
}

func newUndrain() *cobra.Command {
	return withMaintenance(false, &cobra.Command{
		Use:     "undrain HOST...",
		Short:   "Take hosts out of maintenance",
		Long:    "A host that is still away then degrades its policies again, and is charged for its last grants.",
		Example: "  qpacer undrain gpu-3 gpu-4",
	})
}

// withMaintenance completes a command that puts the hosts it names in maintenance, or takes them out.
func withMaintenance(maintenance bool, cmd *cobra.Command) *cobra.Command {
	var options client.Options
	r := newRemote(cmd)
	addDryRunFlag(cmd, &options.DryRun)
	cmd.Args = names(1, many)
	cmd.ValidArgsFunction = r.hostNames(many)
	cmd.RunE = r.run(func(names []string) error {
		var hosts []wire.Host
		err := each(names, func(name string) error {
			host, err := r.api.PatchHost(r.ctx, name, wire.HostChange{Maintenance: &maintenance}, options)
			if err == nil {
				hosts = append(hosts, host)
			}
			return err
		})
		if len(hosts) == 0 {
			return err
		}
		return errors.Join(err, show(r, wire.List[wire.Host]{Items: hosts}, func() {
			for _, host := range hosts {
				r.stdout.Printf("%s\n", maintenanceNews(host, options.DryRun))
			}
		}))
	})
	return cmd
}

func maintenanceNews(host wire.Host, dryRun bool) string {
	is := "host " + host.Name + " is"
	if dryRun {
		is = "Dry run: host " + host.Name + " would be"
	}
	switch {
	case !host.Maintenance:
		return is + " out of maintenance."
	case host.Connected:
		return is + " in maintenance. It keeps its part of every budget until it disconnects."
	}
	return is + " in maintenance, and its part of every budget goes to the other hosts."
}
