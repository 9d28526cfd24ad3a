package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/linuxtest"
	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/internal/plumbing/loop"
	"qpacer/rdma"
)

// manage runs qpacer agent --enforce on a made-up machine with one card and no QP. It sets PATH, so its
// test cannot be parallel.
func manage(t *testing.T, card inventorytest.Device) (_ *system, _ *linuxtest.Machine, path func(*linuxtest.QP) string) {
	card.QPs = nil
	s := newSystem(t)
	machine := linuxtest.New(t, card)
	t.Setenv("PATH", machine.Bin)
	config := daemon.AgentConfig{Name: "real", Machine: machine.Config(nil), StateDir: t.TempDir(), LockFile: filepath.Join(t.TempDir(), "lock")}
	config.Machine.Enforce = true
	testrig.Agent(t, config, s.uplink())
	device := "/v1/hosts/real/devices/" + card.Name
	s.await(device, "connected: true, source: managed")
	return s, machine, func(qp *linuxtest.QP) string { return fmt.Sprint(device, "/qps/", qp.QPN) }
}

func connectedTo(peer uint32) kernel.QP {
	return kernel.QP{Type: rdma.RC, Reading: kernel.Reading{Peer: peer}}
}

func hasRate(t *testing.T, qp *linuxtest.QP, kbps uint32) {
	t.Helper()
	if got := qp.Limit().RateKbps; got != kbps {
		t.Errorf("QP %d has %d kbps, want %d", qp.QPN, got, kbps)
	}
}

func TestAManagedBroadcomHost(t *testing.T) {
	s, machine, path := manage(t, inventorytest.BnxtRe())
	machine.SetSlots("bnxt_re0", 2)
	trainer := machine.Start(100, "trainer", 0, "/system.slice/train.service")
	file := trainer.Open("bnxt_re0")
	plain := file.Create(connectedTo(7))
	modest := file.Create(connectedTo(8))
	modest.SetOwnLimit(500_000)
	s.await(path(modest), "labels.unit: train.service, shaper.applied_kbps: 500000")

	// The read-back shows an application's own limit, so no overwrite is needed.
	s.put("p", `{"qp_selector": "unit=train.service", "rate": "2Gbps"}`).has("status: {state: enforced, qps.enforced: 2}")
	s.get(path(modest)).has("shaper: {reason: application_lower, applied_kbps: 500000}")
	hasRate(t, plain, 2_000_000)

	plain.SetOwnLimit(9_000_000)
	s.await(path(plain), "shaper: {status: enforced, applied_kbps: 2000000, application_kbps: 9000000}")
	hasRate(t, plain, 2_000_000)

	// The call succeeds, and debugfs shows that it did nothing.
	late := file.Create(connectedTo(9))
	s.await(path(late), "shaper: {status: rejected, reason: no_shaper}")
	modest.Destroy()
	s.await(path(late), "shaper: {status: enforced, applied_kbps: 2000000, allocated: true, mechanism: hardware}")

	// The limits are still known for the agent's when the QPs have passed to a child.
	machine.Start(101, "daemon", 0, "/system.slice/train.service").Hold(file)
	trainer.Exit()
	s.await(path(late), "pid: 101, shaper.status: enforced")
	s.do("DELETE /v1/policies/p", "")
	s.await(path(late), "shaper: {status: unmanaged, reason: lifted_to_max}")
	s.await(path(plain), "shaper.applied_kbps: 9000000")
	hasRate(t, late, 100_000_000)
}

// cappedQP is manage with one Broadcom QP, under a cap of 2Gbps.
func cappedQP(t *testing.T) (_ *system, _ *linuxtest.Machine, _ *linuxtest.QP, path string) {
	s, machine, pathOf := manage(t, inventorytest.BnxtRe())
	qp := machine.Start(100, "trainer", 0, "/").Open("bnxt_re0").Create(connectedTo(7))
	s.await(pathOf(qp), "state: RTS")
	s.put("p", `{"qp_selector": "comm=trainer", "rate": "2Gbps"}`)
	return s, machine, qp, pathOf(qp)
}

func TestAnApplicationsLimitOutlastsACallThatItCrosses(t *testing.T) {
	s, machine, qp, path := cappedQP(t)
	// The first has the agent match the QP again, and the second comes as it does.
	machine.Before(linuxtest.Release, func() { qp.SetOwnLimit(100_000) })
	qp.SetOwnLimit(500_000)
	s.await(path, "shaper: {status: enforced, applied_kbps: 100000, application_kbps: 100000}")
	hasRate(t, qp, 100_000)
}

func TestALimitIsSetAgainAfterAResetThatNoListingSaw(t *testing.T) {
	s, machine, qp, path := cappedQP(t)
	sent := make(chan struct{})
	machine.Before(linuxtest.Modify, func() { machine.Before(linuxtest.Release, func() { close(sent) }) })
	qp.Reconnect()
	await.Receive(t, "the limit to be sent", sent)
	hasRate(t, qp, 2_000_000)
	s.await(path, "shaper: {status: enforced, applied_kbps: 2000000}")
}

func TestAManagedNVIDIAHost(t *testing.T) {
	s, machine, path := manage(t, inventorytest.Mlx5())
	qp := machine.Start(100, "video", 0, "/").Open("rocep94s0").Create(kernel.QP{Type: rdma.RawPacket})
	s.await(path(qp), "state: RTS, tx_kbps: null")
	s.send("PUT /v1/policies/p", `{"qp_selector": "comm=video", "rate": "2Gbps"}`).fails(422, "overwrite")
	s.put("p", `{"qp_selector": "comm=video", "rate": "2Gbps", "overwrite": true}`).has("status.state: enforced")
	hasRate(t, qp, 2_000_000)

	machine.Fail(linuxtest.Modify, syscall.ENOSPC)
	s.do("PATCH /v1/policies/p", `{"rate": "3Gbps"}`)
	s.await(path(qp), "shaper: {status: rejected, reason: rate_table_full, applied_kbps: 2000000}")
	machine.Fail(linuxtest.Modify, nil)

	machine.Fail(linuxtest.Borrow, syscall.EPERM)
	guarded := machine.Start(200, "video", 0, "/").Open("rocep94s0").Create(kernel.QP{Type: rdma.RawPacket})
	s.await(path(guarded), "shaper: {status: unsupported, reason: unreachable}")
	s.get(path(guarded) + "/explain").says("cannot set its rate: the agent may not borrow")
}

func TestEstimatesAreMarkedAndProveNothing(t *testing.T) {
	s, machine, path := manage(t, inventorytest.BnxtRe())
	qp := machine.Start(100, "trainer", 0, "/").Open("bnxt_re0").Create(connectedTo(7))
	s.await(path(qp), "state: RTS, tx_kbps: null, estimated: false")
	s.put("p", `{"qp_selector": "comm=trainer", "rate": "8Mbps"}`).has("status.state: enforced")

	// Its packets, if full, would be far above the limit.
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	sending.Go(func() {
		for loop.Pause(ctx, 5*time.Millisecond) {
			qp.Change(func(qp *kernel.QP) { qp.SendPSN += 1000 })
		}
	})
	s.await(path(qp), "estimated: true")
	s.await("/v1/usage?by=tenant", "items: [{value: root, estimated: true}]")
	s.get(path(qp) + "/explain").says("estimates from packet counts")
	for listings := machine.Count(linuxtest.ListQPs); machine.Count(linuxtest.ListQPs) < listings+6; loop.Pause(ctx, 20*time.Millisecond) {
		s.get(path(qp)).has("shaper.status: enforced")
	}
}
