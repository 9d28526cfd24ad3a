package vm

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"qpacer/policy"
	"qpacer/wire"
)

// collide makes a job with one QP replace it while the driver is in the middle of the agent's call on it.
// It returns once the destroy has been in the kernel for a while. The call lasts until endCall.
func (f *fleet) collide(mode string) (job *process) {
	t := f.t
	t.Helper()
	tuneDriver(t, "stall", 1)
	job = makeQPs(t, alice, mode, 1)
	awaitStalled(t, 1)
	ticks := func() uint {
		proc, _ := procfs.NewProc(job.Process.Pid)
		stat, _ := proc.Stat() // zero once it has exited
		return stat.STime
	}
	before := ticks()
	job.signal(syscall.SIGUSR2)
	eventually(t, func() error {
		select {
		case <-job.exited:
			t.Fatalf("the job has failed: %s", job.output())
		default:
		}
		if ticks() < before+10 {
			return errors.New("the job has not begun its destroy")
		}
		return nil
	})
	return job
}

func endCall(t *testing.T) {
	t.Helper()
	tuneDriver(t, "stall", 0)
	awaitStalled(t, 0)
}

func awaitStalled(t *testing.T, want int) {
	t.Helper()
	eventually(t, func() error {
		if got := driverCount(t, "stalled"); got != want {
			return fmt.Errorf("the driver is in %d calls, want %d", got, want)
		}
		return nil
	})
}

func TestADestroyWaitsForTheAgentsCall(t *testing.T) {
	f := newFleet(t)
	f.unit("qpacer-agent-enforce.service")
	bystander := makeQPs(t, bob, "hold", 1) // its QP has the same handle, in another file
	f.limit("tenant=alice", "30Mbps")
	for _, mode := range []string{"hold", "older"} {
		job := f.collide(mode)
		if mode == "hold" {
			bystander.signal(syscall.SIGUSR2)
			bystander.says("made")
		}
		if driverCount(t, "stalled") != 1 || job.output() != "ready\n" {
			t.Fatalf("the job has not waited: %s", job.output())
		}
		endCall(t)
		job.says("made")
		driverHas(t, 30_000, f.qps("tenant=alice", 1, enforcedAt(30_000), func(qp wire.QP) error {
			if !strings.HasSuffix(job.output(), fmt.Sprintln("made", qp.QPN)) {
				return errors.New("it is not the new one")
			}
			return nil
		})...)
		job.kill()
	}
}

func TestAWaitingDestroyOutlastsAKilledAgentAndCanBeKilled(t *testing.T) {
	f := newFleet(t)
	agent := f.enforcer()
	f.limit("tenant=alice", "30Mbps")
	killed := f.collide("hold")
	if killed.kill(); killed.ProcessState.SystemTime() > 5*time.Second {
		t.Error("the killed job went on waiting until the hold ran out")
	}
	endCall(t)

	job := f.collide("hold")
	agent.signal(syscall.SIGKILL)
	endCall(t)
	job.says("made")
}

func TestWithoutTheRightsForTheGuard(t *testing.T) {
	f := newFleet(t)
	lacking := []string{"setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin", "qpacer", "agent", "--enforce", "--state-dir", t.TempDir(), "--host", f.host}
	agent := start(t, root, lacking...)
	f.awaitAgent()
	contains(t, agent.output(), "CAP_BPF and CAP_PERFMON")
	f.limit("tenant=alice", "30Mbps")
	makeQPs(t, alice, "hold", 1)
	f.qps("tenant=alice", 1, fares(policy.Unsupported, policy.Unreachable, 0))
	driverHas(t, 0)

	agent.kill()
	start(t, root, append(lacking, "--unguarded")...).says("EBUSY")
	driverHas(t, 30_000, f.qps("tenant=alice", 1, enforcedAt(30_000))...)
}
