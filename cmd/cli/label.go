package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/rdma"
	"qpacer/wire"
)

func newLabel() *cobra.Command {
	var options client.Options
	cmd := &cobra.Command{
		Use:   "label",
		Short: "Set or remove the labels of a host or device",
		Long: `Set labels with KEY=VALUE and remove them with KEY-. They outlast and override what the host reports.
Policies select by them, so the plan shows which limits change.`,
		Example: "  qpacer label host gpu-1 rack=r9 --dry-run\n  qpacer label device gpu-1/bnxt_re0 fabric=backend old-",
	}
	r := newRemote(cmd)
	addDryRunFlag(cmd, &options.DryRun)
	report := func(kind, name string, labels rdma.Labels, plan *wire.Plan) {
		writePlan(r.stdout, plan)
		if options.DryRun {
			r.stdout.Printf("Dry run: %s %s would have the labels {%s}.\n", kind, name, labels.Set())
		} else {
			r.stdout.Printf("%s %s has the labels {%s}.\n", kind, name, labels.Set())
		}
	}
	cmd.AddCommand(&cobra.Command{
		Use: "host NAME KEY=VALUE... KEY-...", Aliases: []string{"hosts"}, Short: "Label a host, and with it all its devices",
		Example: "  qpacer label host gpu-1 rack=r9 spare-",
		Args:    arguments(2, many), ValidArgsFunction: r.hostNames(1),
		RunE: r.run(func(args []string) error {
			patch, err := parseLabels(args[1:])
			if err != nil {
				return err
			}
			host, err := r.api.LabelHost(r.ctx, args[0], patch, options)
			if err != nil {
				return err
			}
			return show(r, host, func() { report("host", host.Name, host.Labels, host.Plan) })
		}),
	}, &cobra.Command{
		Use: "device HOST/DEVICE KEY=VALUE... KEY-...", Aliases: []string{"devices"}, Short: "Label a device, over its host's labels",
		Example: "  qpacer label device gpu-1/bnxt_re0 fabric=backend",
		Args:    arguments(2, many), ValidArgsFunction: r.deviceNames(1),
		RunE: r.run(func(args []string) error {
			host, name, err := parseDevice(args[0])
			if err != nil {
				return err
			}
			patch, err := parseLabels(args[1:])
			if err != nil {
				return err
			}
			device, err := r.api.LabelDevice(r.ctx, host, name, patch, options)
			if err != nil {
				return err
			}
			return show(r, device, func() { report("device", args[0], device.Labels, device.Plan) })
		}),
	})
	return cmd
}

// parseLabels reads KEY=VALUE and KEY- arguments. In the patch, nil removes a label.
func parseLabels(args []string) (rdma.LabelPatch, error) {
	patch := rdma.LabelPatch{}
	for _, arg := range args {
		var change *string
		key, value, isSet := strings.Cut(arg, "=")
		if isSet {
			change = &value
		} else {
			var isRemoved bool
			key, isRemoved = strings.CutSuffix(arg, "-")
			if !isRemoved {
				return nil, misuse("%.80q: write KEY=VALUE to set a label, or KEY- to remove it", arg)
			}
		}
		if _, twice := patch[key]; twice {
			return nil, misuse("the label %.80q is given twice: keep one", key)
		}
		patch[key] = change
	}
	return patch, nil
}
