package agent

import (
	"errors"
	"testing"
	"time"

	"qpacer/policy"
	"qpacer/rdma"
)

// In these tests the agent could come to believe in a limit that the device does not hold.

func (h *host) resetFirmware() { h.Reset("d", func() { clear(h.hardware.limits) }) }

func (h *host) expectEnforced(qpn uint32, rate rdma.Kbps) {
	h.Helper()
	h.expect(qpn, policy.Enforced, "", rate)
	h.mu.Lock()
	defer h.mu.Unlock()
	if held := h.hardware.limits[qpn].Rate(); held != rate {
		h.Errorf("QP %d is called enforced at %s, and the device holds %s", qpn, rate, held)
	}
}

func TestARefusalDoesNotSettleAnUnansweredCommand(t *testing.T) {
	run(t, newScripted(rdma.Mlx5, 1), func(h *host) {
		h.push(0, policy.Spec{Rate: "1Gbps"})
		h.answer(true, rdma.ETIMEDOUT)
		h.push(0, policy.Spec{Rate: "5Gbps"})
		h.answer(false, rdma.EINVAL)
		h.push(0, policy.Spec{Rate: "90Gbps"})
		h.after(time.Second)
		h.answer(true, nil)
		h.push(0, policy.Spec{Rate: "1Gbps"})
		h.expectEnforced(0, rdma.Gbps)
	})
}

func TestAResetDoesNotSettleAnUnansweredCommand(t *testing.T) {
	for _, driver := range []rdma.Driver{rdma.Mlx5, rdma.BnxtRe} {
		run(t, newScripted(driver, 1), func(h *host) {
			h.answer(true, rdma.ETIMEDOUT)
			h.push(0, policy.Spec{Rate: "5Gbps"})
			h.answer(true, nil)
			h.resetFirmware()
			h.expectEnforced(0, 5*rdma.Gbps)
		})
	}
}

func TestAnUnansweredRaiseStaysCharged(t *testing.T) {
	budget := policy.Spec{Rate: "100Gbps", Scope: policy.ScopeFleet}
	run(t, newScripted(rdma.BnxtRe, 1), func(h *host) {
		h.push(10*rdma.Gbps, budget)
		h.answer(true, rdma.ETIMEDOUT)
		h.push(80*rdma.Gbps, budget)
		h.answer(false, rdma.ETIMEDOUT)
		h.push(10*rdma.Gbps, budget)
		h.after(time.Second)
		if held := h.report().Budgets[0].Held; held.Kbps != 80*rdma.Gbps {
			h.Errorf("with 80Gbps in force, it confirms %+v", held)
		}
	})
}

func TestAnApplicationsRaiseThatTimedOutIsPutBack(t *testing.T) {
	for _, driver := range []rdma.Driver{rdma.Mlx5, rdma.BnxtRe} {
		device := newScripted(driver, 1)
		run(t, device, func(h *host) {
			h.push(0, policy.Spec{Rate: "1Gbps"})
			err := h.Modify("d", 0, rdma.Modify{Limit: &rdma.Limit{RateKbps: 50_000_000}}, func(m rdma.Modify) error {
				return errors.Join(device.SetLimit(0, *m.Limit), rdma.ETIMEDOUT)
			})
			if !errors.Is(err, rdma.ETIMEDOUT) {
				h.Errorf("the application got %v", err)
			}
			h.expectEnforced(0, rdma.Gbps)
		})
	}
}

func TestAFullTableDoesNotHideWhatAResetTook(t *testing.T) {
	device := newScripted(rdma.Mlx5, 2)
	device.description.Capabilities.RateLimit.Slots = new(uint32(2))
	device.qps[1].Labels = "n=1"
	run(t, device, func(h *host) {
		h.push(0, policy.Spec{Rate: "1Gbps"})
		h.enter(1, rdma.SQE)
		h.resetFirmware()
		h.push(0, policy.Spec{Rate: "1Gbps", QPSelector: "!n"}, policy.Spec{Name: "other", Rate: "2Gbps", QPSelector: "n=1"})
		h.enter(1, rdma.RTS)
		h.expect(1, policy.Rejected, policy.RateTableFull, 0)
		h.push(0, policy.Spec{Rate: "1Gbps"})
		h.expectEnforced(1, rdma.Gbps)
	})
}

func TestACheckpointDoesNotVouchForAnotherCard(t *testing.T) {
	old, replacement := newScripted(rdma.Mlx5, 1), newScripted(rdma.Mlx5, 1)
	old.description.NodeGUID, replacement.description.NodeGUID = "0200:00ff:fe00:0001", "0200:00ff:fe00:0002"
	run(t, old, func(h *host) {
		h.push(0, policy.Spec{Rate: "1Gbps"})
		next, err := New(Config{Host: "h", Source: rdma.Simulated, Checkpoint: h.Checkpoint(), Devices: func() []Device { return []Device{replacement} }})
		if err != nil {
			h.Fatal(err)
		}
		(&host{T: h.T, Agent: next, hardware: replacement}).expectEnforced(0, rdma.Gbps)
	})
}
