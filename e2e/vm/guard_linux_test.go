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

	"qpacer/agent/linux/kernel"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/wire"
)

// collide makes a job with one QP replace or reset it while the driver is in the middle of the agent's call on it.
// The call lasts until endCall.
func collide(t *testing.T, mode string) (job *process) {
	t.Helper()
	tuneDriver(t, "stall", 1)
	job = makeQPs(t, alice, mode, 1)
	awaitStalled(t, 1)
	job.beginVerb()
	return job
}

// beginVerb returns once make_qps has been in the kernel for a while, with the first verb that SIGUSR2 asks of it.
func (p *process) beginVerb() {
	p.t.Helper()
	before := p.stat().STime
	p.signal(syscall.SIGUSR2)
	await.Within(p.t, patience, func() error {
		if output := p.output(); output != "ready\n" {
			p.t.Fatalf("the job has not waited: %s", output)
		}
		if p.stat().STime < before+10 {
			return errors.New("the job has not begun its verb")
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
	await.Within(t, patience, func() error {
		if got := driverCount(t, "stalled"); got != want {
			return fmt.Errorf("the driver is in %d calls, want %d", got, want)
		}
		return nil
	})
}

func TestAnOwnersVerbWaitsForTheAgentsCall(t *testing.T) {
	f := newFleet(t)
	f.unit("qpacer-agent-enforce.service")
	otherJob := makeQPs(t, bob, "hold", 1) // its QP has the same handle, in another file
	f.limit("tenant=alice", "30Mbps")
	for _, mode := range []string{"hold", "older", "reset"} {
		job := collide(t, mode)
		if mode == "hold" {
			otherJob.signal(syscall.SIGUSR2)
			otherJob.says("made")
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
	killed.kill()
	if killed.ProcessState.SystemTime() > 5*time.Second {
		t.Error("the killed job went on waiting until the hold ran out")
	}
	endCall(t)

	job := collide(t, "hold")
	agent.signal(syscall.SIGKILL)
	endCall(t)
	job.says("made")
}

// This process stands in for the agent, to see each step of an owner's verb.
func TestTheGuardNotesAnOwnersVerb(t *testing.T) {
	const handle = 2 // after the job's protection domain and completion queue
	calls := kernel.System()
	testrig.Check(t, calls.Guard())
	var device unix.Stat_t
	testrig.Check(t, unix.Stat("/dev/infiniband/uverbs1", &device))
	files := map[uint64]bool{}
	for mode, destroys := range map[string]bool{"hold": true, "older": true, "reset": false} {
		job := makeQPs(t, alice, mode, 1)
		descriptors, err := calls.Descriptors(job.Process.Pid, device.Rdev)
		testrig.Check(t, err)
		file, err := calls.Borrow(descriptors[0], device.Rdev)
		testrig.Check(t, err)
		t.Cleanup(func() { testrig.Check(t, file.Close()) })
		last := func() kernel.Verb {
			verb, err := file.LastVerb(handle)
			testrig.Check(t, err)
			return verb
		}

		release, err := file.Hold(handle)
		testrig.Check(t, err)
		connected := last()
		asked := time.Now()
		job.beginVerb()
		waiting := last()
		if waiting.Destroy != destroys || waiting.Stamp == connected.Stamp || !connected.Began.Before(asked) || waiting.Began.Before(asked) {
			t.Errorf("%s: got %+v, and at %s %+v", mode, connected, asked, waiting)
		}
		release()
		job.says("made")
		if done := last(); done.Destroy || done.Stamp == waiting.Stamp || done.Stamp != last().Stamp || files[done.Stamp.File] {
			t.Errorf("%s: got %+v after %+v, beside the files %v", mode, done, waiting, files)
		}
		files[waiting.Stamp.File] = true
	}
}

func TestWithoutTheRightsForTheGuard(t *testing.T) {
	f := newFleet(t)
	agent := start(t, root, "setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin", "qpacer", "agent", "--enforce", "--state-dir", t.TempDir(), "--host", f.host)
	f.awaitAgent()
	contains(t, agent.output(), "CAP_BPF and CAP_PERFMON")
	f.limit("tenant=alice", "30Mbps")
	makeQPs(t, alice, "hold", 1)
	f.qps("tenant=alice", 1, fares(policy.Unsupported, policy.Unreachable, 0))
	driverHas(t, 0)
}
