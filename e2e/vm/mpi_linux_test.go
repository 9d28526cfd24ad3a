package vm

import (
	"fmt"
	"testing"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/policy"
	"qpacer/rdma"
)

func TestPacerLimitsAnMPIJobAndKeepsItsData(t *testing.T) {
	const limitMbps = 2
	f := newFleet(t)
	f.enforcer()
	f.pace(policy.Spec{DeviceSelector: "device=" + plain, QPSelector: "job=paced", Rate: fmt.Sprint(limitMbps, "Mbps")})

	// With two ranks, in either mode each sends a buffer's worth on one QP in each step.
	for _, c := range []struct {
		name, tenant string
		job          mpiJob
	}{
		{"allreduce over UCX", "alice", mpiJob{stack: overUCX, mode: allreduce, user: alice}},
		{"rotate over libfabric", "bob", mpiJob{stack: overLibfabric, mode: rotate, user: bob}},
	} {
		t.Run(c.name, func(t *testing.T) {
			job := c.job
			job.ranks = 2
			job.steps = 10
			job.bytes = 128 << 10
			job.launcher = underPacer

			tryThrice(t, func(stalls *stalls) error {
				running := job.start(t)
				began := monotonic()
				f.awaitAllEnforced("type=RC,tenant="+c.tenant, limitMbps*1000)
				times := running.times()

				mbps := float64(job.bytes) * withHeaders * 8e-6 / times.median.Seconds()
				return stalls.fills(t, "its median step", pace{mbps, began, monotonic()}, limitMbps)
			})
		})
	}
}

// awaitAllEnforced waits until some QPs match a selector, and all of those have a limit.
func (f *fleet) awaitAllEnforced(selector string, kbps rdma.Kbps) {
	f.t.Helper()
	await.Within(f.t, patience, func() error {
		qps, err := f.QPs(f.t.Context(), client.Filter{QPSelector: selector}, client.Page{})
		if err != nil {
			return err
		}
		if len(qps.Items) == 0 {
			return fmt.Errorf("no QP matches %q", selector)
		}
		for _, qp := range qps.Items {
			if err := enforcedAt(kbps)(qp); err != nil {
				return fmt.Errorf("QP %d (%+v): %w", qp.QPN, qp.Shaper, err)
			}
		}
		return nil
	})
}
