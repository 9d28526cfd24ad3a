package e2e

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/coder/websocket"

	"qpacer/agent/linux/linuxtest"
	"qpacer/cmd/daemon"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/internal/stream"
)

// startObserver runs a read-only agent until it has sent totals, and returns them.
func startObserver(t *testing.T, machine *linuxtest.Machine, stateDir string) (first *stream.Totals, stop func()) {
	sent := make(chan *stream.Totals, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{stream.Protocol}})
		for err == nil {
			var message []byte
			_, message, err = conn.Read(t.Context())
			if report, _ := stream.DecodeReport(message); report != nil && report.Totals != nil && len(sent) == 0 {
				sent <- report.Totals
			}
		}
	}))
	t.Cleanup(server.Close)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		uplink := daemon.Uplink{Servers: []string{server.URL}, ReportInterval: 50 * time.Millisecond, Log: slog.New(slog.DiscardHandler)}
		ended <- daemon.RunAgent(ctx, daemon.AgentConfig{Name: "real", Machine: machine.Config(nil), StateDir: stateDir}, uplink)
	}()
	select {
	case first = <-sent:
	case err := <-ended:
		t.Fatalf("the agent ended with %v", err)
	}
	return first, func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("the agent ended with %v", err)
		}
	}
}

func TestAReadOnlyAgentKeepsItsTotals(t *testing.T) {
	machine := linuxtest.New(t, inventorytest.BnxtRe())
	dir := t.TempDir()
	t.Setenv("PATH", machine.Bin)
	enforcers := filepath.Join(dir, "policies.cbor")
	if err := os.WriteFile(enforcers, []byte("an enforcing agent's"), 0o600); err != nil {
		t.Fatal(err)
	}

	first, stopFirst := startObserver(t, machine, dir)
	beside, stop := startObserver(t, machine, dir)
	stop()
	stopFirst()
	successor, stop := startObserver(t, machine, dir)
	stop()
	if successor.ID != first.ID || successor.Clock <= first.Clock {
		t.Errorf("after count %s at %s, the successor sent count %s at %s", first.ID, first.Clock, successor.ID, successor.Clock)
	}
	if beside.ID == first.ID {
		t.Error("two agents at once share a count")
	}
	if left, _ := os.ReadFile(enforcers); string(left) != "an enforcing agent's" {
		t.Errorf("the other agent's policies are now %q", left)
	}

	// It needs no rights, so it runs with a directory that it cannot use too.
	_, stop = startObserver(t, machine, enforcers)
	stop()
}
