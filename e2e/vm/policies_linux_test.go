package vm

import (
	"fmt"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// enforcer starts qpacer agent --enforce with no saved state.
func (f *fleet) enforcer(flags ...string) *process {
	f.t.Helper()
	return f.agent(append([]string{"--enforce", "--state-dir", f.t.TempDir()}, flags...)...)
}

// put stores a policy, which may overwrite an application's limit: soft-RoCE cannot show one.
func (f *fleet) put(spec policy.Spec) {
	f.t.Helper()
	spec.Overwrite = true
	_, err := f.PutPolicy(f.t.Context(), wire.Policy{Spec: spec}, client.Options{})
	testrig.Check(f.t, err)
}

// limit caps each QP on the paced device that a selector matches.
func (f *fleet) limit(selector, rate string) {
	f.t.Helper()
	f.put(policy.Spec{Name: "cap", DeviceSelector: "device=" + paced, QPSelector: selector, Rate: rate})
}

// state waits until a policy is in a state.
func (f *fleet) state(name string, want policy.State) (p wire.Policy) {
	f.t.Helper()
	await.Within(f.t, patience, func() (err error) {
		p, err = f.Policy(f.t.Context(), name, 0)
		if err == nil && p.Status.State != want {
			err = fmt.Errorf("%s is %+v, want %s", name, *p.Status, want)
		}
		return err
	})
	return p
}

// The checks that fleet.qps takes.

func sending(qp wire.QP) error {
	if qp.TxKbps == nil || *qp.TxKbps == 0 {
		return fmt.Errorf("it sends %v", qp.TxKbps)
	}
	return nil
}

func inRTS(qp wire.QP) error {
	if qp.State != rdma.RTS {
		return fmt.Errorf("want %s", rdma.RTS)
	}
	return nil
}

func fares(status policy.Status, reason policy.Reason, kbps rdma.Kbps) func(wire.QP) error {
	return func(qp wire.QP) error {
		if qp.Shaper.Status != status || qp.Shaper.Reason != reason || qp.Shaper.AppliedKbps != kbps {
			return fmt.Errorf("want %s:%s with %d kbps applied", status, reason, kbps)
		}
		return nil
	}
}

func enforcedAt(kbps rdma.Kbps) func(wire.QP) error {
	return fares(policy.Enforced, policy.NoReason, kbps)
}
