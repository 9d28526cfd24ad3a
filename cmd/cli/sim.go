package cli

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"qpacer/cmd/daemon"
	"qpacer/devicesim/simapi"
)

// simulatorGCPercent is below Go's 100: a simulator's heap is nearly all QPs that live on, so letting it double buys little.
const simulatorGCPercent = 65

func newSim() *cobra.Command {
	var flags uplinkFlags
	var endpoint daemon.Endpoint
	var fleetFile, stateDir string
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Run simulated hosts",
		Long: `Run a fleet of simulated hosts, each with its own agent and connection, and serve the simulator's
own API, which takes the same token. Changes are reported at once, and counters and measured
rates at the interval.`,
		Example: `  qpacer sim --server http://127.0.0.1:8080 --token "$(qpacer token show)" --fleet fleet.yaml
  qpacer get fleet -o yaml | qpacer sim --fleet -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			uplink, err := flags.uplink()
			if err != nil {
				return err
			}
			uplink.StateDir = stateDir
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(simulatorGCPercent)
			}
			fleet, err := readFleet(fleetFile)
			if err != nil {
				return err
			}
			endpoint.OrAnyPort = !cmd.Flags().Changed("listen")
			simulator, err := daemon.StartSimulator(fleet, endpoint, uplink)
			if err != nil {
				return err
			}
			<-cmd.Context().Done()
			simulator.Stop()
			return nil
		},
	}
	flags.addFlags(cmd.Flags())
	addEndpointFlags(cmd.Flags(), &endpoint, "127.0.0.1:8081")
	cmd.Flags().StringVar(&stateDir, "state-dir", "", "keep each agent's policies in this `DIR`, for the next simulator to enforce with no server")
	cmd.Flags().StringVar(&fleetFile, "fleet", "", "the fleet `FILE`, in YAML or JSON, or - for standard input (default: the demo's fleet)")
	return cmd
}

func readFleet(path string) (simapi.Fleet, error) {
	if path == "" {
		return simapi.DemoFleet(), nil
	}
	text, err := readFile(path, simapi.MaxFleetBytes)
	if err != nil {
		return simapi.Fleet{}, fmt.Errorf("--fleet: %w", err)
	}
	fleet, err := simapi.ParseFleet(text)
	if err != nil {
		return fleet, fmt.Errorf("%s: %w", fileLabel(path), err)
	}
	return fleet, nil
}
