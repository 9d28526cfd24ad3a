package host_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"qpacer/agent/core"
	"qpacer/host"
	"qpacer/host/hosttest"
	"qpacer/host/kernel"
	"qpacer/inventory/inventorytest"
	"qpacer/rdma"
)

// leftAlone checks that a QP is unreachable for a cause, and that asking for a limit makes no call on it.
func (j *job) leftAlone(qp *hosttest.QP, cause string) {
	j.t.Helper()
	err := j.device.SetLimit(j.t.Context(), j.key(qp), rdma.Limit{RateKbps: 10_000})
	if said, _ := errors.AsType[core.Unreachable](err); !strings.Contains(string(said), cause) || j.listed(qp).Unreachable != string(said) {
		j.t.Errorf("got %v and %q, want %q", err, j.listed(qp).Unreachable, cause)
	}
	same(j.t, j.Count(hosttest.Query)+j.Count(hosttest.Modify), 0)
}

func TestWithoutTheGuardNoQPIsTouched(t *testing.T) {
	for advice, failure := range map[string]error{
		"CAP_BPF and CAP_PERFMON": fmt.Errorf("map create: %w", syscall.EPERM),
		"boot with lsm=":          kernel.ErrGuardIdle,
		"takes Linux 5.18":        syscall.EINVAL,
	} {
		j := newJob(t, inventorytest.BnxtRe())
		j.Fail(hosttest.Guard, failure)
		qp := j.file.Create(rc(7))
		same(t, j.host.Preflight(t.Context()), nil) // it still limits jobs in software
		j.loggedOnce(t, advice)
		if checkup := host.Examine(t.Context(), j.config); checkup.OK() || !strings.Contains(fmt.Sprint(checkup.Checks), advice) {
			t.Errorf("the doctor says %v, want %q", checkup.Checks, advice)
		}
		j.leftAlone(qp, "teardown guard is not loaded")

		// Nor are files searched for the QPs of a process that has gone.
		j.Start(101, "daemon", 0, "/").Hold(j.file)
		j.process.Exit()
		j.file.Create(rc(8))
		j.device = host.New(j.config).Scan(t.Context())[0]
		list(t, j.device)
		same(t, j.Count(hosttest.Query), 0)
	}
}

func TestAnOperatorMayGoWithoutTheGuard(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	j.Fail(hosttest.Guard, kernel.ErrGuardIdle)
	j.config.Unguarded = true
	qp, h := j.file.Create(rc(7)), host.New(j.config)
	same(t, h.Preflight(t.Context()), nil)
	j.loggedOnce(t, "EBUSY")
	j.device = h.Scan(t.Context())[0]
	same(t, j.device.SetLimit(t.Context(), j.key(qp), rdma.Limit{RateKbps: 10_000}), nil)
	if checkup := host.Examine(t.Context(), j.config); !checkup.OK() || !strings.Contains(fmt.Sprint(checkup.Notes), "EBUSY") {
		t.Errorf("the doctor says %+v", checkup)
	}
	same(t, j.Count(hosttest.Guard), 0)
}

func TestTheGuardIsLoadedOnlyWhereLimitsAreSet(t *testing.T) {
	plain := inventorytest.Mlx5()
	plain.MaxKbps = 0
	for enforce, card := range map[bool]inventorytest.Device{true: plain, false: inventorytest.BnxtRe()} {
		o := observe(t, card)
		o.config.Enforce = enforce
		h := host.New(o.config)
		same(t, h.Preflight(t.Context()), nil)
		list(t, h.Scan(t.Context())[0])
		same(t, o.Count(hosttest.Guard), 0)
	}
}

func TestAJobThatTheGuardCannotSeeIsLeftAlone(t *testing.T) {
	for mapping, evades := range map[string]bool{
		"7f2a10000000-7f2a10020000 r-xp 00000000 08:01 12 /usr/lib/x86_64-linux-gnu/libibverbs.so.1.14.44.0":  false,
		"7f2a10000000-7f2a10020000 r-xp 00000000 08:01 12 /usr/lib64/libibverbs.so.1.5.22.4 (deleted)":        false,
		"7f2a10000000-7f2a10020000 r-xp 00000000 08:01 12 /opt/dpdk/testpmd":                                  false,
		"7f2a10000000-7f2a10020000 r-xp 00000000 08:01 12 /usr/lib/x86_64-linux-gnu/libibverbs.so.1.1.17.1":   true,
		"7f2a10000000-7f2a10020000 r-xp 00000000 08:01 12 /site-packages/a.libs/libibverbs-0a1b2c3d.so.1.0.0": true,
		"f7d10000-f7d30000 r-xp 00000000 08:01 12 /usr/lib/i386-linux-gnu/libibverbs.so.1.14.44.0":            true,
	} {
		j := newJob(t, inventorytest.BnxtRe())
		j.Write(j.ProcPath("100/maps"), "00400000-00452000 r-xp 00000000 08:01 7 /usr/bin/trainer\n"+mapping)
		if qp := j.file.Create(rc(7)); evades {
			j.leftAlone(qp, "older than rdma-core 22")
		} else {
			same(t, j.device.SetLimit(t.Context(), j.key(qp), rdma.Limit{RateKbps: 10_000}), nil)
		}
	}
}

func TestAQPWhoseDestroyHasBegunGetsNoCall(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	key := j.key(j.file.Create(rc(7)))
	same(t, j.device.SetLimit(t.Context(), key, rdma.Limit{RateKbps: 10_000}), nil)
	j.Fail(hosttest.Hold, syscall.EBUSY)
	if err := j.device.SetLimit(t.Context(), key, rdma.Limit{RateKbps: 20_000}); err == nil {
		t.Error("the limit is said to be set")
	}
	same(t, j.Count(hosttest.Query)+j.Count(hosttest.Modify), 2)
}
