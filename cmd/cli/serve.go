package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"qpacer/cmd/daemon"
	"qpacer/control"
	"qpacer/internal/history"
	"qpacer/internal/plumbing/postgres"
	"qpacer/internal/timespec"
)

func addEndpointFlags(flags *pflag.FlagSet, endpoint *daemon.Endpoint, listen string) {
	flags.StringVar(&endpoint.Listen, "listen", listen, "the `ADDRESS` to serve on")
	flags.StringVar(&endpoint.TLSCert, "tls-cert", "", "a PEM `FILE` with the certificate to serve TLS with")
	flags.StringVar(&endpoint.TLSKey, "tls-key", "", "a PEM `FILE` with that certificate's key")
}

func addDataDirFlag(flags *pflag.FlagSet, dir *string) {
	fallback, _ := postgres.DefaultDir() // with no home directory there is none
	flags.StringVar(dir, "data-dir", fallback, "the `DIR` of the private PostgreSQL and the generated admin token")
}

// adminToken has no flag, which would show it in the process list.
func adminToken() string { return strings.TrimSpace(os.Getenv("QPACER_ADMIN_TOKEN")) }

// unlessStopped drops the error of a start that a signal cut short, so that it exits as a later one would.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func newServe() *cobra.Command {
	var config daemon.ServerConfig
	var logs logging
	var retention string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server, migrating its database first. Any number of them can share one database.
With no --database-url, it keeps a private PostgreSQL in --data-dir.

QPACER_ADMIN_TOKEN sets the admin token. Without it, one is generated in --data-dir at the
first start, and "qpacer token show" prints it.`,
		Example: `  qpacer serve
  QPACER_DATABASE_URL=postgres://qpacer@db/qpacer qpacer serve --listen :8443 --tls-cert cert.pem --tls-key key.pem`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			config.Log, err = logs.start()
			if err != nil {
				return err
			}
			config.Timing.Retention, err = parseRetention(retention)
			if err != nil {
				return err
			}
			config.AdminToken = adminToken()
			if config.DataDir == "" && (config.DatabaseURL == "" || config.AdminToken == "") {
				return misuse("--data-dir is needed, unless there are both --database-url and QPACER_ADMIN_TOKEN")
			}
			go daemon.PaceCollector(cmd.Context())
			server, err := daemon.StartServer(cmd.Context(), config)
			if err != nil {
				return unlessStopped(cmd.Context(), err)
			}
			<-cmd.Context().Done()
			config.Log.Info("shutting down")
			server.Stop()
			return nil
		},
	}
	addEndpointFlags(cmd.Flags(), &config.Endpoint, "127.0.0.1:8080")
	cmd.Flags().StringVar(&config.DatabaseURL, "database-url", "", "PostgreSQL's `URL`; QPACER_DATABASE_URL keeps its password out of the process list")
	addDataDirFlag(cmd.Flags(), &config.DataDir)
	cmd.Flags().StringVar(&retention, "history-retention", "",
		fmt.Sprintf("the `AGE` past which all replicas drop usage and events, or off for this one to record none (default: as last given, and at first %.0fd)", history.RetentionDefault.Hours()/24))
	logs.addFlags(cmd.Flags(), "info", "json")
	return cmd
}

// parseRetention reads a control.Timing's Retention.
func parseRetention(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	if strings.EqualFold(text, "off") {
		return control.RecordNothing, nil
	}
	retention, err := timespec.ParseDuration(text)
	if err != nil || retention < history.ShortestRetention || retention > history.RetentionMax {
		return 0, misuse("--history-retention: give from 1d to 3660d, such as 30d or 720h, or off")
	}
	return retention, nil
}
