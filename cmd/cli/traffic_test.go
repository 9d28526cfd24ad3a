package cli

import (
	"strings"
	"testing"

	"qpacer/cmd/terminal"
	"qpacer/rdma"
	"qpacer/wire"
)

func wantLines(t *testing.T, screen string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(strings.Join(strings.Fields(screen), " "), line) {
			t.Errorf("no %q in:\n%s", line, screen)
		}
	}
}

func TestTopTellsUnknownFromIdle(t *testing.T) {
	rate := new(100 * rdma.Gbps)
	idle := new(rdma.Kbps(0))
	now := reading{By: "tenant", Fleet: wire.Fleet{Hosts: 19, HostsConnected: 10, HostsWithoutAgent: 9}, Findings: 2, Usage: []wire.Usage{
		{Value: "lifted", QPs: 1, MeasuredQPs: 1, TxKbps: rate, RxKbps: idle, LimitedQPs: 1, ResidualQPs: 1, LimitKbps: *rate},
		{Value: "partly", QPs: 2, MeasuredQPs: 1, StaleQPs: 1, TxKbps: rate, RxKbps: idle},
		{Value: "away", QPs: 2, StaleQPs: 2},
		{Value: "imported", QPs: 2},
	}}
	var screen strings.Builder
	now.write(terminal.New(&screen), many)
	wantLines(t, screen.String(), "10 of 10 hosts connected, 9 more with no agent", "2 findings",
		"lifted 100Gbps 100Gbps 100% 1/1 (1 residual)", "partly 100Gbps+", "away stale", "imported unknown")
}

func TestAPlanShowsItsTraffic(t *testing.T) {
	before := new(730 * rdma.Gbps)
	after := new(900 * rdma.Mbps)
	for want, traffic := range map[string]wire.Traffic{
		"Traffic: 730Gbps now, at most 900Mbps afterwards.": {QPs: 16, MeasuredQPs: 16, BeforeKbps: before, AfterKbps: after},
		"afterwards, on the 4 of 16 QPs that are measured.": {QPs: 16, MeasuredQPs: 4, BeforeKbps: before, AfterKbps: after},
		"Traffic: not measured.":                            {QPs: 16},
	} {
		var screen strings.Builder
		writePlan(terminal.New(&screen), &wire.Plan{Traffic: traffic})
		wantLines(t, screen.String(), want)
	}
}
