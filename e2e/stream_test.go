package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"qpacer/e2e/await"
	"qpacer/internal/budget"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// greeting is a valid first report, of one device.
func greeting(groups ...stream.QPGroup) *stream.Report {
	return &stream.Report{
		Hello: &stream.Hello{Agent: "test", Source: rdma.Simulated, Attempt: 1, Level: 1}, Held: &[]string{},
		Devices: []stream.DeviceReport{{Name: "d", QPs: stream.Encode(stream.QPTable{Groups: groups}), Description: &rdma.Device{
			Name: "d", Driver: rdma.BnxtRe,
			Capabilities: rdma.Capabilities{RateLimit: &rdma.RateLimit{Supported: true, MinKbps: 1, MaxKbps: rdma.Tbps, QPTypes: []rdma.QPType{rdma.RC}}},
		}}},
	}
}

// connect opens a host's stream, sends one message and keeps the lease. The channel says why the stream ended.
func (s *system) connect(host string, message []byte) <-chan error {
	s.t.Helper()
	ctx := s.t.Context()
	conn, _, err := websocket.Dial(ctx, s.url+stream.Path(host), &websocket.DialOptions{ //nolint:bodyclose // Dial closes it.
		HTTPHeader: http.Header{"Authorization": {"Bearer " + s.token}}, Subprotocols: []string{stream.Protocol},
	})
	s.must(err)
	s.t.Cleanup(func() { conn.CloseNow() })
	conn.SetReadLimit(stream.MaxMessageBytes)
	s.must(conn.Write(ctx, websocket.MessageBinary, message))
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil {
			_, _, err = conn.Read(ctx)
		}
		ended <- err
	}()
	go func() {
		for range time.Tick(stream.LeaseDefault / stream.PingsPerLease) {
			if conn.Ping(ctx) != nil {
				return
			}
		}
	}()
	return ended
}

// connectSilentHost adds a host that stays connected and never acknowledges a policy.
func (s *system) connectSilentHost(host string) <-chan error {
	s.t.Helper()
	ended := s.connect(host, stream.Encode(greeting()))
	s.as(adminToken).await("/v1/hosts/"+host+"/devices/d", "connected: true")
	return ended
}

func TestABadReportCostsOnlyItsHost(t *testing.T) {
	s := start(t, mixedFleet)
	with := func(change func(*stream.Report)) []byte {
		report := greeting()
		change(report)
		return stream.Encode(report)
	}
	group := func(status policy.Status, qpns ...uint32) stream.QPGroup {
		g := stream.QPGroup{Class: rdma.Class{Type: rdma.RC}, State: rdma.RTS, QPNs: qpns}
		g.Shaper.Status = status
		return g
	}
	for host, message := range map[string][]byte{
		"not-cbor":     []byte("\xff\x00{}"),
		"no-hello":     with(func(r *stream.Report) { r.Hello = nil }),
		"nul-label":    with(func(r *stream.Report) { r.Hello.Labels = rdma.Labels{"a": "\x00"} }),
		"nul-firmware": with(func(r *stream.Report) { r.Devices[0].Description.Firmware = "\x00" }),
		"undescribed":  with(func(r *stream.Report) { r.Devices[0].Description = nil }),
		"many-devices": with(func(r *stream.Report) { r.Devices = make([]stream.DeviceReport, stream.MaxDevicesPerHost+1) }),
		"budget-order": with(func(r *stream.Report) {
			r.Bid.Uses = []budget.Use{{Pool: budget.Pool{Budget: "b"}}, {Pool: budget.Pool{Budget: "a"}}}
		}),
		"counter-name": with(func(r *stream.Report) {
			r.Devices[0].Sample = &stream.Sample{Names: new(rdma.CounterNames("a\"}\r\n")), Counters: []byte{1}}
		}),
		"bad-roster": with(func(r *stream.Report) {
			r.Devices[0].Roster = stream.Encode(stream.Roster{Runs: []stream.RosterRun{{First: 2, Count: 1}}})
		}),
		"uneven-traffic": with(func(r *stream.Report) {
			r.Devices[0].Sample = &stream.Sample{Traffic: stream.Traffic{2}}
		}),
		"qp-twice":    stream.Encode(greeting(group(policy.Unmanaged, 2, 2, 3, 1))),
		"false-claim": stream.Encode(greeting(group(policy.Enforced, 2, 1))),
	} {
		if err := await.Receive(s.t, "the stream to end", s.connect(host, message)); !strings.Contains(err.Error(), "bad report") {
			t.Errorf("%s: the stream ended with %v", host, err)
		}
	}
	s.await("/v1/fleet", "hosts_connected: 4").has("devices: 4, qps: 10")
	s.put("a", capTenantA).has("status: {state: enforced, qps.enforced: 4}")
}

func TestARequestThatIsNoHandshakeGetsAProblem(t *testing.T) {
	s := start(t, "")
	s.send("GET /v1/hosts/h/stream", "").fails(400, "WebSocket")
	// This is what a proxy leaves when it passes Upgrade but not Connection.
	s.send("GET /v1/hosts/h/stream", "", "Upgrade: websocket", "Sec-WebSocket-Protocol: "+stream.Protocol).fails(400, "proxy")
}

func TestADeleteWaitsForAHostThatNeverConfirmedThePolicy(t *testing.T) {
	s := start(t, "")
	s.connectSilentHost("h")
	s.do("PUT /v1/policies/p", `{"match_all": true, "rate": "1Gbps"}`).has("status.state: converging")
	started := time.Now()
	s.do("DELETE /v1/policies/p?wait=300ms", "")
	if took := time.Since(started); took < 300*time.Millisecond {
		t.Errorf("it was answered after %s, although the host may hold the policy", took)
	}
}
