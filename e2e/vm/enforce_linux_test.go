package vm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// stream is an ib_write_bw on the paced device that goes on until the test ends. It sends little and
// runs at a low priority, to leave the emulated processor to the agent.
func stream(t *testing.T, user uint32, qps string, launcher ...string) *process {
	t.Helper()
	return perftest{device: paced, user: user, launcher: append([]string{"nice"}, launcher...), flags: []string{
		"-q", qps, "-D", "600", "--rate_limit_type=SW", "--rate_limit=0.01", "--burst_size=" + qps,
	}}.start(t)
}

func TestACapReachesExactlyOneUsersRunningJob(t *testing.T) {
	f := newFleet(t)
	stream(t, alice, "3")
	makeQPs(t, bob, "hold", 2)
	f.unit("qpacer-agent-enforce.service")
	hers := f.qps("tenant=alice", 3, sending)
	if top := strings.Split(run(t, "qpacer", "top"), "\n"); !strings.HasPrefix(top[3], "alice ") || !strings.Contains(top[3], "~") {
		t.Errorf("top does not name alice first, with an estimate:\n%s", strings.Join(top, "\n"))
	}

	refused := start(t, root, "qpacer", "cap", "noisy", "50Mbps", "--qps", "tenant=alice")
	if refused.result() == nil {
		t.Error("a cap without --overwrite was accepted")
	}
	contains(t, refused.output(), "own_limit_unknown", "overwrite")
	driverHas(t, 0)

	contains(t, run(t, "qpacer", "cap", "noisy", "50Mbps", "--qps", "tenant=alice", "--overwrite"), "enforced: 3 QPs limited")
	driverHas(t, 50_000, hers...)
	f.qps("tenant=alice", 3, enforcedAt(50_000), sending)
	if device, err := f.Device(t.Context(), f.host, paced); err != nil || device.Source != rdma.Managed {
		t.Errorf("got %+v, %v", device, err)
	}

	_, err := f.DeletePolicy(t.Context(), "noisy", client.Options{})
	testrig.Check(t, err)
	driverHas(t, 0, hers...)
	f.qps("tenant=alice", 3, fares(policy.Unmanaged, policy.NoReason, 0), sending)
}

func TestADriversRefusalIsNotEnforced(t *testing.T) {
	f := newFleet(t)
	f.enforcer()
	stream(t, alice, "1")
	f.qps("tenant=alice", 1, inRTS)
	for i, c := range []struct {
		errno syscall.Errno
		want  policy.Outcome
	}{
		{syscall.EOPNOTSUPP, policy.Outcome{Status: policy.Unsupported, Reason: policy.QPType}},
		{syscall.EINVAL, policy.Outcome{Status: policy.Rejected, Reason: policy.BelowMin}},
		{syscall.EIO, policy.Outcome{Status: policy.Pending, Reason: policy.DeviceError}},
	} {
		tuneDriver(t, "refuse", int(c.errno))
		f.put(policy.Spec{Name: "cap", QPSelector: "tenant=alice", Rate: fmt.Sprint(10+i, "Mbps"), AllowPartial: i > 0})
		f.qps("tenant=alice", 1, fares(c.want.Status, c.want.Reason, 0))
		if p, err := f.Policy(t.Context(), "cap", 0); err != nil || p.Status.State == policy.StateEnforced {
			t.Errorf("after %v: got %+v, %v", c.errno, p.Status, err)
		}
		driverHas(t, 0)
	}
	tuneDriver(t, "refuse", 0)
	driverHas(t, 12_000, f.qps("tenant=alice", 1, enforcedAt(12_000), sending)...)
}

// inGroup is a launcher that makes a cgroup as a scheduler would, joins it and becomes a user.
func inGroup(group string, user uint32) []string {
	return []string{
		"sh", "-ec", `mkdir -p "$0"; echo $$ >"$0/cgroup.procs"; exec "$@"`, filepath.Join("/sys/fs/cgroup", group),
		"setpriv", fmt.Sprint("--reuid=", user), fmt.Sprint("--regid=", user), "--clear-groups",
	}
}

func TestJobsInTheirOwnNamespacesAndGroups(t *testing.T) {
	f := newFleet(t)
	f.enforcer()
	const uid = "28c6b84f-4b17-4bac-9ca4-c7c794ebfefc"
	testrig.Check(t, os.MkdirAll("/var/log/pods/vision_train-0_"+uid, 0o755))
	stream(t, root, "2", append(inGroup("kubepods/burstable/pod"+uid+"/c", alice),
		"unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "--ipc", "--uts", "--cgroup")...)
	makeQPs(t, root, "hold", 1, inGroup("slurm/uid_61002/job_41/step_0", bob)...)
	makeQPs(t, root, "hold", 1, "systemd-run", "--scope", "--unit=backup")

	f.limit("tenant=vision", "20Mbps")
	driverHas(t, 20_000, f.qps("tenant=vision,namespace=vision,pod=train-0,user=alice", 2, enforcedAt(20_000), sending)...)
	f.qps("slurm_job=41,user=bob,tenant=bob", 1)
	f.qps("unit=backup.scope,comm=make_qps", 1)
}

func TestJobsThatChurnForkAndStop(t *testing.T) {
	f := newFleet(t)
	agent := f.enforcer()
	tuneDriver(t, "delay_us", 200) // as long as firmware might take, which widens every race
	f.limit("tenant=alice", "30Mbps")
	makeQPs(t, bob, "hold", 2)
	churn := makeQPs(t, alice, "churn", 20)
	otherJob := makeQPs(t, bob, "churn", 20)
	makeQPs(t, alice, "twins", 3)
	makeQPs(t, alice, "daemon", 2)
	makeQPs(t, alice, "hold", 2).signal(syscall.SIGSTOP)

	// Short jobs, which must end well, and jobs that are killed.
	for range 2 {
		short := perftest{device: paced, user: alice, flags: []string{"-q", "4", "-t", "4", "-n", "50"}}.start(t)
		killed := makeQPs(t, alice, "hold", 8)
		short.wait()
		killed.kill()
	}
	for _, p := range []*process{churn, otherJob} {
		p.signal(syscall.SIGUSR1)
		p.says("destroyed")
	}
	t.Logf("the limited job %s", strings.TrimSpace(strings.TrimPrefix(churn.output(), "ready\n")))
	// The server may still have a listing from before the churn ended, so it is asked again at each try.
	await.Within(t, patience, func() error { return driverAgrees(t, 30_000, f.qps("tenant=alice", 20+3+2+2, enforcedAt(30_000))) })
	f.qps("tenant=bob", 22, fares(policy.Unmanaged, policy.NoReason, 0))

	// A file that the agent had kept would keep these alive.
	churn.kill()
	f.qps("tenant=alice", 3+2+2)
	if log := agent.output(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
		t.Error("the agent complained")
	}
}

func TestAKilledAgentLeavesLimitsAndItsSuccessorNeedsNoServer(t *testing.T) {
	f := newFleet(t)
	flags := []string{"--enforce", "--state-dir", t.TempDir()}
	agent := f.agent(flags...)
	stream(t, alice, "2")
	f.limit("tenant=alice", "40Mbps")
	old := f.qps("tenant=alice", 2, enforcedAt(40_000), sending)

	second := start(t, root, "qpacer", "agent", "--enforce", "--state-dir", t.TempDir(), "--host", "other")
	if second.result() == nil {
		t.Error("a second agent started")
	}
	contains(t, second.output(), fmt.Sprint("already enforcing on this host (PID ", agent.Process.Pid))

	agent.kill()
	newcomer := makeQPs(t, alice, "hold", 1)
	driverHas(t, 40_000, old...)
	closed, err := rig.FreeAddress()
	testrig.Check(t, err)
	alone := start(t, root, append([]string{"qpacer", "agent", "--host", f.host, "--server", "http://" + closed}, flags...)...)
	await.Within(t, patience, func() error {
		if rates, _ := driverRates(t); len(rates) != 3 {
			return fmt.Errorf("the driver has %v", rates)
		}
		return nil
	})
	alone.kill()

	// The third knows which limits are the agent's, and lifts them.
	_, err = f.DeletePolicy(t.Context(), "cap", client.Options{})
	testrig.Check(t, err)
	f.agent(flags...)
	driverHas(t, 0, f.qps("tenant=alice", 3, fares(policy.Unmanaged, policy.NoReason, 0))...)
	newcomer.kill()
	f.qps("tenant=alice", 2, sending)
}

func TestABudgetFollowsTheEstimates(t *testing.T) {
	const budget = 120_000
	f := newFleet(t)
	f.enforcer()
	holds := func() {
		t.Helper()
		rates, _ := driverRates(t)
		sum := uint32(0)
		for _, kbps := range rates {
			sum += kbps
		}
		if sum > budget {
			t.Fatalf("the driver has %v, which is more than the budget", rates)
		}
	}
	makeQPs(t, alice, "hold", 3)
	f.qps("tenant=alice", 3, inRTS)
	f.put(policy.Spec{Name: "team", QPSelector: "tenant=alice", Rate: "120Mbps", Scope: policy.ScopeFleet})
	// Nothing has moved yet, so nothing can be estimated.
	even := f.qps("tenant=alice", 3, func(qp wire.QP) error {
		holds()
		if qp.Shaper.Status != policy.Enforced || qp.Shaper.AppliedKbps < budget/4 || qp.TxKbps != nil {
			return fmt.Errorf("it sends %v: want no figure, and about a third of the budget", qp.TxKbps)
		}
		return nil
	})
	driverHas(t, uint32(even[0].Shaper.AppliedKbps), even...)
	await.Within(t, patience, func() error {
		if status := f.state("team", policy.StateEnforced).Status; status.UnmeasuredQPs != 3 {
			return fmt.Errorf("the status does not say that it is split evenly: %+v", status.BudgetStatus)
		}
		return nil
	})

	perftest{device: paced, user: alice, launcher: []string{"nice"}, flags: []string{"-t", "4", "-D", "600"}}.start(t)
	f.qps("tenant=alice,comm=ib_write_bw", 1, sending, func(qp wire.QP) error {
		holds()
		if rates, _ := driverRates(t); qp.Shaper.Status != policy.Enforced || rates[qp.QPN] < budget/2 {
			return fmt.Errorf("the driver has %v: want most of the budget for the one that sends", rates)
		}
		return nil
	})
}
