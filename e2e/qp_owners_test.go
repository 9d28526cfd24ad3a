package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"qpacer/cmd/daemon"
	"qpacer/e2e/testrig"
)

// twoOwners has QP 2 of the process one, and QP 3 of the process two.
func twoOwners(model, qpType string) string {
	return oneDevice("model: " + model + ", qps: [{type: " + qpType + ", comm: one, labels: {tenant: a}}, {type: " + qpType + ", comm: two, labels: {tenant: a}}]")
}

// simulateWith is simulate for a fleet of oneDevice that may have no server, with other settings for its agent.
func (s *system) simulateWith(fleetFile string, change func(*daemon.Uplink)) {
	s.t.Helper()
	uplink := s.uplink()
	change(&uplink)
	s.startHosts(fleetFile, uplink)
}

func TestAnOwnersSuccessorStartsAfreshAndADeadOwnersShareIsFreed(t *testing.T) {
	t.Parallel()
	for model, qpType := range shapers {
		t.Run(model, func(t *testing.T) {
			s := start(t, twoOwners(model, qpType))
			s.put("a", `{"qp_selector": "tenant=a", "rate": "1Gbps"}`)
			s.do("POST "+sim+dev+"/faults", `{"kind": "owner_restart", "comm": "one"}`)
			s.get(sim + dev + "/qps/2").has(`comm: one, state: RTS, rate_kbps: 1000000, modifies: 1`)

			s.do("POST "+sim+dev+"/faults", `{"kind": "owner_restart", "comm": "one", "labels": {"tenant": "b"}}`)
			s.await(dev+"/qps/2", `labels: {tenant: b}, state: RTS, shaper: {status: unmanaged, applied_kbps: 0}`)
			s.get(sim + dev + "/qps/2").has(`rate_kbps: 0`)

			s.put("a", `{"match_all": true, "scope": "device", "rate": "10Gbps"}`).has(`status.qps.enforced: 2`)
			s.do("POST "+sim+dev+"/faults", `{"kind": "owner_kill", "comm": "one"}`)
			s.await(dev+"/qps", `items: [{qpn: 3, shaper: {status: enforced, applied_kbps: 9500000..10000000}}]`)
			s.send("POST "+sim+dev+"/faults", `{"kind": "owner_kill", "comm": "one"}`).fails(400, "comm", "one")
		})
	}
}

func TestAStoppedOwnerHoldsUpNoOther(t *testing.T) {
	s := start(t, "")
	s.simulateWith(twoOwners("bnxt-p7", "RC"), func(uplink *daemon.Uplink) { uplink.CallTimeout = time.Second })
	s.await(dev, "connected: true")
	s.do("POST "+sim+dev+"/faults", `{"kind": "owner_stop", "comm": "one"}`)
	s.put("a", capAll).has(`status: {state: degraded, qps: {enforced: 1, pending: 1}}`)
	s.get(dev + "/qps/2").has(`shaper: {status: pending, reason: device_error}`)
	s.do("POST "+sim+dev+"/qps", `{"type": "RC", "comm": "two"}`).has(`rate_kbps: 1000000`)
	s.do("DELETE "+sim+dev+"/faults", "")
	s.await("/v1/policies/a", `status: {state: enforced, qps.enforced: 3}`)
}

func TestAStoppedOwnerIsNoFailureOfItsDevice(t *testing.T) {
	s := start(t, "")
	s.simulateWith(twoOwners("bnxt-p7", "RC"), func(uplink *daemon.Uplink) { uplink.CallTimeout = time.Second })
	s.await(dev, "connected: true")
	s.do("POST "+sim+dev+"/faults", `{"kind": "owner_stop", "comm": "one"}`)
	s.put("a", capAll).has("status.state: degraded")
	const namesIt = `items: [{code: process_stalled, severity: warning, device: d, detail: '~"one"'}]`
	s.get("/v1/findings").has(namesIt)
	explained := s.get(dev + "/qps/2/explain").has("message: ~its process may be stopped")
	if strings.Contains(explained.body, "device does not answer") {
		t.Errorf("%s\nblames the device", explained)
	}

	// A device that does fail is still named, and only for as long as it does.
	s.fault(dev, "command_timeout")
	s.send("PUT /v1/policies/a", `{"match_all": true, "rate": "2Gbps"}`)
	s.await("/v1/findings", "items: [{code: device_failing, severity: critical}]")
	s.do("DELETE "+sim+dev+"/faults", "")
	s.await("/v1/findings", "items: []")
	s.do("POST "+sim+dev+"/faults", `{"kind": "owner_stop", "comm": "one"}`)
	s.send("PUT /v1/policies/a", `{"match_all": true, "rate": "3Gbps"}`)
	s.await("/v1/findings", namesIt)
}

func TestAnAgentEnforcesFromItsStateDirectoryWithNoServer(t *testing.T) {
	s := start(t, "")
	dir := t.TempDir()
	withState := func(uplink *daemon.Uplink) { uplink.StateDir = dir }
	s.simulateWith(twoOwners("mlx5-cx6dx", "RAW_PACKET"), withState)
	s.await(dev, "connected: true")
	s.put("a", capAll).has(`status.state: enforced`)
	s.fault(dev, "agent_restart")
	s.get(sim + dev + "/qps/2").has(`rate_kbps: 1000000, modifies: 1`)

	// The next simulator's QPs have the same numbers, and no limits.
	s.stopServer()
	s.stopSimulator()
	s.simulateWith(twoOwners("mlx5-cx6dx", "RAW_PACKET"), withState)
	s.get(sim + dev + "/qps").has(`items: [{rate_kbps: 1000000}, {rate_kbps: 1000000}]`)

	s.stopSimulator()
	s.must(os.WriteFile(filepath.Join(dir, "h", "policies.cbor"), []byte("torn"), 0o600))
	fleet := testrig.Fleet(t, twoOwners("bnxt-p7", "RC"))
	if _, err := daemon.StartSimulator(fleet, daemon.Endpoint{Listen: "127.0.0.1:0"}, daemon.Uplink{Token: "t", StateDir: dir}); err == nil {
		t.Error("an agent starts on policies that it cannot read")
	}
}
