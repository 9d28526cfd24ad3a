package vm

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// explains waits until a QP's explanation has a bottleneck and says a text, and returns it.
func (f *fleet) explains(qp wire.QP, want wire.Bottleneck, text string) (got wire.Explanation) {
	f.t.Helper()
	await.Within(f.t, patience, func() (err error) {
		got, err = f.Explain(f.t.Context(), qp.Host, qp.Device, qp.QPN)
		if err == nil && (got.HeldBackBy != want || !strings.Contains(got.Message, text)) {
			err = fmt.Errorf("QP %d (%+v) is held back by %s: %s", qp.QPN, got.QP.Shaper, got.HeldBackBy, got.Message)
		}
		return err
	})
	f.t.Log(got.Message)
	return got
}

// finds waits until the host has exactly these findings.
func (f *fleet) finds(want ...wire.FindingCode) (findings []wire.Finding) {
	f.t.Helper()
	await.Within(f.t, patience, func() error {
		list, err := f.Findings(f.t.Context(), f.host, client.Page{})
		findings = list.Items
		hasCode := func(finding wire.Finding, code wire.FindingCode) bool { return finding.Code == code }
		if err == nil && !slices.EqualFunc(findings, want, hasCode) {
			err = fmt.Errorf("the findings are %+v, want %v", findings, want)
		}
		return err
	})
	return findings
}

func TestExplainNamesAnApplicationsOwnLimit(t *testing.T) {
	f := newFleet(t)
	f.enforcer()
	f.pace(policy.Spec{DeviceSelector: "device=" + paced, QPSelector: "job=paced", Scope: policy.ScopeDevice, Rate: "100Mbps"})
	start(t, alice, slices.Concat(underPacer, []string{"own_limit", paced, "8500"})...).says("ready")
	qp := f.qps("job=paced", 1, fares(policy.Enforced, policy.ApplicationLower, 8500))[0]
	driverHas(t, 8500, qp)

	got := f.explains(qp, wire.Nothing, "below its application's limit of 8.5Mbps")
	if len(got.Policies) != 1 || got.Policies[0].Binds {
		t.Errorf("the budget is blamed: %+v", got.Policies)
	}
}

func TestExplainCountsAReadOnce(t *testing.T) {
	const limit = 2 * rdma.Mbps
	for name, source := range map[string][]string{"a plain source": nil, "a paced source": {"qpacer", "run", "--"}} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.enforcer()
			f.pace(policy.Spec{DeviceSelector: "device=" + plain, QPSelector: "job=paced", Rate: limit.String()})
			flags := []string{"-s", "4096", "-D", "600"}
			perftest{program: "ib_read_bw", device: plain, flags: flags, launcher: underPacer, serverLauncher: source}.start(t)
			f.qps("comm=ib_read_bw", 2)
			reader := f.qps("job=paced", 1, enforcedAt(limit))[0]

			got := f.explains(reader, wire.OwnShaper, "The pacer holds it back: it reads")
			if out := got.QP.LinkTxKbps; out == nil || *out > limit/10 {
				t.Errorf("the reader's link is said to carry %v outbound", out)
			}
			await.Within(t, patience, func() error {
				// Both ends are root's.
				usage, err := f.Usage(t.Context(), rdma.KeyTenant, client.Filter{QPSelector: "comm=ib_read_bw"}, client.Page{})
				if err != nil {
					return err
				}
				sum := usage.Items[0]
				if sum.TxKbps == nil || *sum.TxKbps < limit*9/10 || *sum.TxKbps > limit*11/10 {
					return fmt.Errorf("the tenant sends %v on %d measured QPs, want %s", sum.TxKbps, sum.MeasuredQPs, limit)
				}
				t.Logf("the tenant sends %s on %d measured QPs", sum.TxKbps, sum.MeasuredQPs)
				return nil
			})
		})
	}
}

func TestExplainBlamesNoDeviceForAStoppedProcess(t *testing.T) {
	f := newFleet(t)
	f.enforcer()
	job := stream(t, alice, "1")
	qp := f.qps("tenant=alice", 1, sending)[0]
	job.signal(syscall.SIGSTOP)

	// Linux lends a stopped process's files, so its QP takes a limit like any other.
	f.limit("tenant=alice", "50Mbps")
	driverHas(t, 50_000, qp)
	f.explains(qp, wire.Nothing, `below a limit of 50Mbps from policy "cap"`)
	f.finds()

	// A call that does hang is put down to the process, until the device answers one with an error.
	tuneDriver(t, "stall", 1)
	f.limit("tenant=alice", "40Mbps")
	contains(t, f.finds(wire.ProcessStalled)[0].Detail, "ib_write_bw")
	f.explains(qp, wire.Nothing, "its process may be stopped")
	tuneDriver(t, "refuse", int(syscall.ETIMEDOUT))
	endCall(t)
	f.finds(wire.DeviceFailing)
	tuneDriver(t, "refuse", 0)
	f.finds()
	driverHas(t, 40_000, qp)
}
