package cli

import (
	"time"

	"github.com/spf13/pflag"

	"qpacer/agent"
	"qpacer/cmd/daemon"
)

const minReportInterval = 10 * time.Millisecond

// uplinkFlags are those of the commands that run agents.
type uplinkFlags struct {
	connection
	logging
	interval time.Duration
}

func (f *uplinkFlags) addFlags(flags *pflag.FlagSet) {
	f.connection.addFlags(flags)
	f.logging.addFlags(flags, "info", "json")
	durationFlag(flags, &f.interval, "report-interval", agent.DefaultReportInterval, "how often to report counters and measured rates")
}

// uplink checks the flags, starts the log, and returns how agents are to reach their servers.
func (f *uplinkFlags) uplink() (uplink daemon.Uplink, err error) {
	uplink.ReportInterval = f.interval
	if f.interval < minReportInterval {
		return uplink, misuse("--report-interval: give at least %s", minReportInterval)
	}
	uplink.Servers, err = f.servers()
	if err != nil {
		return uplink, err
	}
	uplink.Token, err = f.secret()
	if err != nil {
		return uplink, err
	}
	uplink.HTTPClient, err = httpClient(f.tlsCA)
	if err != nil {
		return uplink, err
	}
	uplink.Log, err = f.start()
	return uplink, err
}
