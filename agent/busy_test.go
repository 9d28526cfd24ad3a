package agent_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"qpacer/agent"
	"qpacer/agent/core"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// stalledDevice has one QP, whose limit takes until ctx ends to set.
type stalledDevice struct {
	ctx     context.Context
	reached func()
}

func (stalledDevice) Describe() rdma.Device {
	limit := &rdma.RateLimit{Supported: true, MinKbps: 1, MaxKbps: rdma.Tbps, QPTypes: []rdma.QPType{rdma.RawPacket}}
	return rdma.Device{Name: "d", Driver: rdma.Mlx5, Capabilities: rdma.Capabilities{RateLimit: limit}}
}

func (stalledDevice) QPs(_ context.Context, into []core.QP) ([]core.QP, error) {
	return append(into, core.QP{QP: rdma.QP{QPN: 2, Class: rdma.Class{Type: rdma.RawPacket}, State: rdma.RTS}}), nil
}

func (d stalledDevice) Set(context.Context, core.Key, *core.Order) error {
	d.reached()
	<-d.ctx.Done()
	return nil
}
func (d stalledDevice) Reach(rdma.Owner) agent.Setter { return d }
func (stalledDevice) Close()                          {}
func (stalledDevice) ReadBack(core.Key) core.ReadBack { return core.ReadBack{} }
func (stalledDevice) Ended() []core.Ended             { return nil }

func (stalledDevice) Bytes(into []rdma.QPBytes) []rdma.QPBytes { return into }
func (stalledDevice) Counters(context.Context, rdma.CounterNames) (rdma.Reading, int64) {
	return rdma.Reading{}, 0
}

func TestTheLeaseIsKeptWhileAPushTakesLongToApply(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithTimeout(t.Context(), 4*stream.LeaseDefault)
	defer stop()
	pings := make(chan struct{}, 100)
	stalled := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(stream.LeaseHeader, "4s")
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{
			Subprotocols: []string{stream.Protocol}, OnPingReceived: func(context.Context, []byte) bool { pings <- struct{}{}; return true },
		})
		if err != nil {
			return
		}
		defer conn.CloseNow()
		push := stream.Push{Digest: "a", Whole: true, Policies: []stream.Policy{{Name: "p", Level: 1, Kbps: rdma.Gbps, Scope: policy.ScopeQP}}}
		for err = conn.Write(ctx, websocket.MessageBinary, stream.Encode(push)); err == nil; {
			_, _, err = conn.Read(ctx)
		}
	}))
	defer server.Close()
	device := stalledDevice{ctx, sync.OnceFunc(func() { close(stalled) })}
	host, err := agent.New(agent.Config{
		Host: "h", Source: rdma.Simulated, Servers: []string{server.URL}, Token: "t", Log: slog.New(slog.DiscardHandler),
		Devices: func(context.Context) []agent.Device { return []agent.Device{device} },
	})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { host.Run(ctx) })
	// A second ping is sent only if the first one's answer was read.
	for _, event := range []chan struct{}{stalled, pings, pings} {
		select {
		case <-event:
		case <-ctx.Done():
			t.Error("the agent fell silent")
		}
	}
	stop()
	running.Wait()
}
