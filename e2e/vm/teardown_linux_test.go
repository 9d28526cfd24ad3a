package vm

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"qpacer/host/kernel"
	"qpacer/policy"
	"qpacer/wire"
)

// collide makes a job with one QP replace it while the driver is in the middle of the agent's call on it.
// The call lasts until endCall.
func collide(t *testing.T, mode string) (job *process) {
	t.Helper()
	tuneDriver(t, "stall", 1)
	job = makeQPs(t, alice, mode, 1)
	awaitStalled(t, 1)
	job.beginDestroy()
	return job
}

// beginDestroy returns once make_qps has been in the kernel for a while, trying to replace its first QP.
func (p *process) beginDestroy() {
	p.t.Helper()
	before := p.stat().STime
	p.signal(syscall.SIGUSR2)
	eventually(p.t, func() error {
		if output := p.output(); output != "ready\n" {
			p.t.Fatalf("the job has not waited: %s", output)
		}
		if p.stat().STime < before+10 {
			return errors.New("the job has not begun its destroy")
		}
		return nil
	})
}

func (p *process) stat() procfs.ProcStat {
	proc, _ := procfs.NewProc(p.Process.Pid)
	stat, _ := proc.Stat() // zero once it has exited
	return stat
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
		job := collide(t, mode)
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
	killed := collide(t, "hold")
	if killed.kill(); killed.ProcessState.SystemTime() > 5*time.Second {
		t.Error("the killed job went on waiting until the hold ran out")
	}
	endCall(t)

	job := collide(t, "hold")
	agent.signal(syscall.SIGKILL)
	endCall(t)
	job.says("made")
}

// This process stands in for the agent, to try its side of the guard at each step of a destroy.
func TestNoHoldIsGrantedOnceADestroyHasBegun(t *testing.T) {
	const handle = 2 // after the job's protection domain and completion queue
	job, calls := makeQPs(t, alice, "hold", 1), kernel.System()
	check(t, calls.Guard())
	var device unix.Stat_t
	check(t, unix.Stat("/dev/infiniband/uverbs1", &device))
	descriptors, err := calls.Descriptors(job.Process.Pid, device.Rdev)
	check(t, err)
	file, err := calls.Borrow(descriptors[0], device.Rdev)
	check(t, err)
	defer file.Close()

	release, err := file.Hold(handle)
	check(t, err)
	job.beginDestroy()
	job.signal(syscall.SIGSTOP) // so that it goes no further than the destroy
	release()
	if _, err := file.Hold(handle); !errors.Is(err, syscall.EBUSY) {
		t.Errorf("a hold on a QP that is being destroyed: got %v, want EBUSY", err)
	}
	job.signal(syscall.SIGCONT)
	job.says("made")
	release, err = file.Hold(handle)
	check(t, err)
	release()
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
