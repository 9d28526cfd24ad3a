package linux_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/linuxtest"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

// leftAlone checks that a QP is unreachable for a cause, and that asking for a limit makes no call on it.
func (j *job) leftAlone(qp *linuxtest.QP, cause string) {
	j.t.Helper()
	err := j.device.SetLimit(j.t.Context(), j.key(qp), rdma.Limit{RateKbps: 10_000})
	if said, _ := errors.AsType[core.Unreachable](err); !strings.Contains(string(said), cause) || j.listed(qp).Unreachable != string(said) {
		j.t.Errorf("got %v and %q, want %q", err, j.listed(qp).Unreachable, cause)
	}
	same(j.t, j.Count(linuxtest.Query)+j.Count(linuxtest.Modify), 0)
}

func TestWithoutTheGuardNoQPIsTouched(t *testing.T) {
	for advice, failure := range map[string]error{
		"CAP_BPF and CAP_PERFMON": fmt.Errorf("map create: %w", syscall.EPERM),
		"boot with lsm=":          kernel.ErrGuardIdle,
		"takes Linux 6.2":         syscall.EINVAL,
	} {
		j := newJob(t, inventorytest.BnxtRe())
		j.Fail(linuxtest.Guard, failure)
		qp := j.file.Create(rc(7))
		same(t, j.host.Preflight(t.Context()), nil) // it still limits jobs in software
		j.loggedOnce(t, advice)
		if checkup := linux.Examine(t.Context(), j.config); checkup.OK() || !strings.Contains(fmt.Sprint(checkup.Checks), advice) {
			t.Errorf("the doctor says %v, want %q", checkup.Checks, advice)
		}
		j.leftAlone(qp, "guard is not loaded")

		// Nor are files searched for the QPs of a process that has gone.
		j.Start(101, "daemon", 0, "/").Hold(j.file)
		j.process.Exit()
		j.file.Create(rc(8))
		j.device = linux.New(j.config).Scan(t.Context())[0]
		list(t, j.device)
		same(t, j.Count(linuxtest.Query), 0)
	}
}

func TestTheGuardIsLoadedOnlyWhereLimitsAreSet(t *testing.T) {
	plain := inventorytest.Mlx5()
	plain.MaxKbps = 0
	for enforce, card := range map[bool]inventorytest.Device{true: plain, false: inventorytest.BnxtRe()} {
		o := observe(t, card)
		o.config.Enforce = enforce
		h := linux.New(o.config)
		same(t, h.Preflight(t.Context()), nil)
		list(t, h.Scan(t.Context())[0])
		same(t, o.Count(linuxtest.Guard), 0)
	}
}

func TestAJobThatTheGuardCannotSeeIsLeftAlone(t *testing.T) {
	const (
		program = "00400000-00452000 r-xp 00000000 08:01 7 /usr/bin/trainer\n"
		// A process may have more than one libibverbs.
		wide   = program + "7f2a00000000-7f2a00020000 r-xp 00000000 08:01 9 /usr/lib64/libibverbs.so.1.14.44.0\n7f2a10000000-7f2a10020000 r-xp 00000000 08:01 12 "
		narrow = program + "f7d10000-f7d30000 r-xp 00000000 08:01 12 "
	)
	for mappings, evades := range map[string]bool{
		wide + "/usr/lib/x86_64-linux-gnu/libibverbs.so.1.14.44.0":  false,
		wide + "/usr/lib64/libibverbs.so.1.5.22.4 (deleted)":        false,
		wide + "/usr/lib/x86_64-linux-gnu/libibverbs.so.1.1.17.1":   true,
		wide + "/site-packages/a.libs/libibverbs-0a1b2c3d.so.1.0.0": true,
		narrow + "/usr/lib/i386-linux-gnu/libibverbs.so.1.14.44.0":  true,
		// These two are linked statically.
		program + "7ffd10000000-7ffd10021000 rw-p 00000000 00:00 0 [stack]": false,
		program + "ffd10000-ffd31000 rw-p 00000000 00:00 0 [stack]":         true,
	} {
		j := newJob(t, inventorytest.BnxtRe())
		j.Write(j.ProcPath("100/maps"), mappings)
		if qp := j.file.Create(rc(7)); evades {
			j.leftAlone(qp, "older than rdma-core 22")
		} else {
			same(t, j.device.SetLimit(t.Context(), j.key(qp), rdma.Limit{RateKbps: 10_000}), nil)
		}
	}
}

func TestAQPWhoseDestroyHasBegunGetsNoCall(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	qp := j.file.Create(rc(7))
	j.set(qp, 10_000)
	j.Before(linuxtest.Hold, qp.BeginDestroy)
	if j.try(j.key(qp), 20_000) == nil {
		t.Error("the limit is said to be set")
	}
	same(t, j.Count(linuxtest.Query)+j.Count(linuxtest.Modify), 2)
}

func TestAnOwnersModifyIsGivenTimeToEnd(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	qp := j.file.Create(rc(7))
	j.set(qp, 9000)
	var began time.Time
	j.Before(linuxtest.Hold, func() {
		began = time.Now()
		qp.Enter(rdma.RTS)
	})
	j.set(qp, 10_000)
	if waited := time.Since(began); waited < 100*time.Millisecond {
		t.Errorf("modified after %s", waited)
	}
}

func TestAQPThatLeavesRTSAtTheLastMomentGetsNoLimit(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	qp := j.file.Create(raw)
	j.set(qp, 9000)
	j.Before(linuxtest.Hold, func() { qp.Enter(rdma.Reset) })
	same(t, j.try(j.key(qp), 10_000), core.ErrGone)
	same(t, j.Count(linuxtest.Modify), 1)
}

func TestAResetBetweenTwoListingsCastsDoubtOnTheReadBack(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	qp := j.file.Create(rc(7))
	other := j.file.Create(rc(8))
	doubts := func() []bool { return []bool{j.listed(qp).ReadBack.Doubtful, j.listed(other).ReadBack.Doubtful} }
	j.set(qp, 9000)
	j.set(other, 9000)
	same(t, doubts(), []bool{false, false})
	qp.Reconnect()
	same(t, doubts(), []bool{true, false})
	j.set(qp, 9000)
	same(t, doubts(), []bool{false, false})

	// An agent that has just started does not know what has happened.
	j.device = linux.New(j.config).Scan(t.Context())[0]
	same(t, doubts(), []bool{true, true})
}

func TestAnOwnLimitSetSinceTheListingIsNotReplacedUnseen(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	qp := j.file.Create(rc(7))
	j.set(qp, 50_000)
	j.Before(linuxtest.Hold, func() { qp.SetOwnLimit(10_000) })
	same(t, j.device.SetLimit(t.Context(), j.key(qp), rdma.Limit{RateKbps: 40_000}), core.ErrNewReadBack)
	same(t, j.listed(qp).ReadBack.RateKbps, 10_000)
}

func TestADescriptorThatNowNamesAnotherFile(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	old := j.file.Create(rc(7))
	j.set(old, 9000)
	j.Start(101, "worker", 0, "/").Hold(j.file)
	j.process.CloseAll()
	fresh := j.process.Open(j.card).Create(rc(8))
	if j.try(j.key(old), 20_000) == nil && old.Limit().RateKbps != 20_000 {
		t.Errorf("the limit is said to be set, and it has %+v", old.Limit())
	}
	same(t, rates(fresh), []uint32{0})
	j.set(fresh, 30_000)
	same(t, rates(fresh), []uint32{30_000})
}

// The owner acts at any step of the agent's at which the guard would let it.
func TestNoRateLandsOnAnotherQP(t *testing.T) {
	steps := []linuxtest.Call{linuxtest.ListQPs, linuxtest.ReadQP, linuxtest.Descriptors, linuxtest.Borrow, linuxtest.Hold, linuxtest.Release}
	random := rand.New(rand.NewPCG(1, 2))
	j := newJob(t, inventorytest.BnxtRe())
	qps := make([]*linuxtest.QP, 4)
	peer := uint32(0)
	create := func(i int) {
		peer++
		qps[i] = j.file.Create(rc(peer))
	}
	for i := range qps {
		create(i)
	}
	// The rates that each QP may have: none, and those that were asked for it.
	asked := map[*linuxtest.QP][]uint32{}
	set := 0
	for round := range uint32(400) {
		target := qps[random.IntN(len(qps))]
		kbps := 10_000 + round
		key := j.key(target)
		reconnected := false
		var act func()
		step := steps[random.IntN(len(steps))]
		after := random.IntN(4)
		act = func() {
			after--
			if after >= 0 {
				j.Before(step, act)
			} else if i := random.IntN(len(qps)); random.IntN(3) > 0 {
				qps[i].Destroy()
				create(i)
			} else {
				qps[i].Reconnect()
				reconnected = qps[i] == target
			}
		}
		j.Before(step, act)
		asked[target] = append(asked[target], kbps)
		err := j.try(key, kbps)
		j.Before(step, nil)
		if has := target.Limit().RateKbps; err == nil && has != kbps && (!reconnected || !j.listed(target).ReadBack.Doubtful) {
			t.Fatalf("round %d: %d is said to be set, and the QP has %d", round, kbps, has)
		} else if err == nil {
			set++
		}
		for _, qp := range qps {
			if has := qp.Limit().RateKbps; has != 0 && !slices.Contains(asked[qp], has) {
				t.Fatalf("round %d, at %q: QP %d has %d, which was another's", round, step, qp.QPN, has)
			}
		}
	}
	if set < 300 || set == 400 {
		t.Errorf("%d of 400 limits were set: want most, and some lost to the owner", set)
	}
}

func TestAQPThatIsBeingDestroyedIsNotTakenForItsLookAlike(t *testing.T) {
	for _, maker := range []int{100, 101} {
		j := newJob(t, inventorytest.Mlx5())
		dying := j.file.Create(raw)
		key := j.key(dying)
		j.Start(101, "worker", 0, "/").Hold(j.file)
		other := j.file.Create(kernel.QP{Type: rdma.RawPacket, Thread: maker})
		dying.BeginDestroy()
		if err := j.try(key, 9000); err == nil || other.Limit().RateKbps != 0 {
			t.Errorf("got %v, and process %d's other QP has %+v", err, maker, other.Limit())
		}
	}
}

// The guard's last note on its handle is still the destroy.
func TestASpareQPOnADestroyedOnesHandleHoldsUpNoLimit(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	qp := j.file.Create(rc(7))
	gone := j.file.Create(rc(8))
	key := j.key(qp)
	gone.Destroy()
	j.file.Create(kernel.QP{Type: rdma.RC, Reading: kernel.Reading{State: rdma.Reset}})
	same(t, j.try(key, 9000), nil)
}

func TestAnHeirWithQPsOfItsOwn(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	inherited := j.file.Create(rc(7))
	j.set(inherited, 9000)
	child := j.Start(101, "worker", 0, "/")
	child.Hold(j.file)
	child.Open(j.card).Create(rc(8))
	list(t, j.device)
	j.process.Exit()
	inherited.Reconnect()
	list(t, j.device)
	if found := j.listed(inherited); found.PID != 101 || !found.ReadBack.Doubtful || found.Unreachable != "" {
		t.Errorf("got %+v", found)
	}
	j.set(inherited, 9000)
}
