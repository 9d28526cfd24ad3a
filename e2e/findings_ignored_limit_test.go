package e2e

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/internal/plumbing/loop"
)

func TestACardThatIgnoresALimitIsFoundOutByItsPortsBytes(t *testing.T) {
	s, machine, path := manage(t, inventorytest.BnxtRe())
	qp := machine.Start(100, "trainer", 0, "/").Open("bnxt_re0").Create(connectedTo(7))
	s.await(path(qp), "state: RTS")
	s.put("p", `{"qp_selector": "comm=trainer", "rate": "8Mbps"}`).has("status.state: enforced")

	// The card sends full packets, at 49 times the limit until it is mended.
	const packetBytes = 4096 + 58
	var bytesPerSecond atomic.Int64
	bytesPerSecond.Store(49_000_000)
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	sending.Go(func() {
		packets := 0
		for last := time.Now(); loop.Pause(ctx, 20*time.Millisecond); {
			more := int(time.Since(last).Seconds() * float64(bytesPerSecond.Load()) / packetBytes)
			last = time.Now()
			packets += more
			qp.Change(func(qp *kernel.QP) { qp.SendPSN += uint32(more) })
			machine.Write(machine.DevicePath("bnxt_re0", "ports/1/hw_counters/tx_pkts"), fmt.Sprint(packets))
			machine.Write(machine.DevicePath("bnxt_re0", "ports/1/hw_counters/tx_bytes"), fmt.Sprint(packets*packetBytes))
		}
	})
	s.await(path(qp), "estimated: true, shaper: {status: rejected, reason: not_shaping}")

	bytesPerSecond.Store(1_000_000)
	s.await(path(qp), "shaper.status: enforced")
}
