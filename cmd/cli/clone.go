package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/devicesim/simapi"
)

func newGetFleet(r *remote) *cobra.Command {
	var selector string
	cmd := &cobra.Command{
		Use: "fleet", Aliases: []string{"fleets"}, Short: "Count the fleet, or with -o yaml write a copy of it for the simulator",
		Long: `Count the fleet's hosts, devices and QPs. With -o yaml or -o json, write a fleet file that copies its
devices and QPs onto hosts named sim-HOST, which "qpacer sim --fleet" runs. What the copy lacks is
named on standard error.`,
		Example: `  qpacer get fleet
  qpacer get fleet -o yaml --devices rack=r7 > fleet.yaml`,
		Args: arguments(0, 0),
		RunE: r.run(func([]string) error {
			if r.format != asTable {
				return r.clone(selector)
			}
			if selector != "" {
				return misuse("--devices picks what to copy: add -o yaml")
			}
			fleet, err := r.api.Fleet(r.ctx)
			if err != nil {
				return err
			}
			table := terminal.NewTable("HOSTS", "CONNECTED", "DEVICES", "QPS", "NO AGENT")
			table.Row(fleet.Hosts, fleet.HostsConnected, fleet.Devices, fleet.QPs, fleet.HostsWithoutAgent)
			r.stdout.Table(table)
			return nil
		}),
	}
	addDevicesFlag(cmd, &selector)
	return cmd
}

// clone writes a fleet file for the simulator that copies the selected devices and their QPs.
func (r *remote) clone(selector string) error {
	devices, err := client.Collect(r.devices(selector))
	if err != nil {
		return err
	}
	qps, qpsErr := client.Collect(r.qps(client.Filter{DeviceSelector: selector}))
	hosts, hostsErr := client.Collect(r.hosts)
	if err := cmp.Or(qpsErr, hostsErr); err != nil {
		return err
	}

	fleet, leftOut := simapi.Clone(devices, qps, hosts)
	writeWarnings(r.stderr, leftOut)
	if len(fleet.Hosts) == 0 {
		return errors.New(`there is no device to copy: "qpacer get devices" lists them, and "qpacer import" adds a real host's`)
	}

	var document yaml.Node
	if err := document.Encode(fleet); err != nil {
		return err
	}
	if r.format == asYAML {
		return r.stdout.YAMLNode(&document)
	}
	var keyed map[string]any // a fleet file's keys are in its YAML tags
	if err := document.Decode(&keyed); err != nil {
		return err
	}
	return r.stdout.JSON(keyed)
}
