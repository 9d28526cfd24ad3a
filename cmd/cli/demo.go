package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"qpacer/cmd/daemon"
)

const demoWelcome = `qpacer is running, with a simulated fleet under traffic. Ctrl-C stops it.

  Dashboard    %[1]s/#token=%[3]s
  API          %[1]s/swagger/index.html
  Simulator    %[2]s/swagger/index.html
  Token        %[3]s

In another terminal, cap a tenant at 5 Gbps a QP:

  export QPACER_SERVER=%[1]s QPACER_TOKEN=%[3]s
  curl -X PUT "$QPACER_SERVER/v1/policies/train?wait=10s" -H "Authorization: Bearer $QPACER_TOKEN" \
    -d '{"device_selector": "model=bnxt-p7", "qp_selector": "tenant=train", "rate": "5Gbps"}'
`

func newDemo() *cobra.Command {
	var config daemon.DemoConfig
	var logs logging
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run PostgreSQL, the server and a simulated fleet in one process",
		Long: `Run a private PostgreSQL, the server, and a small simulated fleet under traffic with example policies.
QPACER_ADMIN_TOKEN sets the token; otherwise one is generated.`,
		Example: `  qpacer demo
  qpacer demo --listen 127.0.0.1:9080 --sim-listen 127.0.0.1:9081 --data-dir ./demo-data`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			config.Log, err = logs.start()
			if err != nil {
				return err
			}
			config.AdminToken = adminToken()
			demo, err := daemon.StartDemo(cmd.Context(), config)
			if err != nil {
				return unlessStopped(cmd.Context(), err)
			}
			defer demo.Stop()
			fmt.Fprintf(cmd.OutOrStdout(), demoWelcome, demo.URL, demo.Simulator.URL, demo.AdminToken)
			<-cmd.Context().Done()
			return nil
		},
	}
	cmd.Flags().StringVar(&config.Listen, "listen", "127.0.0.1:8080", "the server's `ADDRESS`")
	cmd.Flags().StringVar(&config.SimListen, "sim-listen", "127.0.0.1:8081", "the simulator's `ADDRESS`")
	cmd.Flags().StringVar(&config.DataDir, "data-dir", "", "a `DIR` in which the data outlasts the demo (default: a temporary one)")
	logs.addFlags(cmd.Flags(), "warn", "text")
	return cmd
}
