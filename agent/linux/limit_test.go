package linux_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"qpacer/agent/core"
	"qpacer/agent/linux"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/linuxtest"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

const maxKbps = 100_000_000

// job is a process with one file open, on a machine whose agent enforces.
type job struct {
	*observed
	t       *testing.T
	card    string
	device  *linux.Device
	process *linuxtest.Process
	file    *linuxtest.File
}

func newJob(t *testing.T, card inventorytest.Device) *job {
	card.QPs = nil
	j := &job{observed: observe(t, card), t: t, card: card.Name}
	j.config.Enforce = true
	j.device = j.scanOne(t)
	j.process = j.Start(100, "trainer", 0, "/system.slice/train.service")
	j.file = j.process.Open(card.Name)
	return j
}

func rc(peer uint32) kernel.QP { return kernel.QP{Type: rdma.RC, Reading: kernel.Reading{Peer: peer}} }

var raw = kernel.QP{Type: rdma.RawPacket}

// listed lists the device, and returns what it says of one QP.
func (j *job) listed(qp *linuxtest.QP) core.QP {
	j.t.Helper()
	for _, found := range list(j.t, j.device) {
		if found.QPN == qp.QPN {
			return found
		}
	}
	j.t.Fatalf("QP %d is not listed", qp.QPN)
	return core.QP{}
}

func (j *job) key(qp *linuxtest.QP) core.Key {
	j.t.Helper()
	found := j.listed(qp)
	return found.Key()
}

// try asks again if it is told of a new read-back, as the core would if its order stood.
func (j *job) try(key core.Key, kbps uint32) error {
	if err := j.device.SetLimit(j.t.Context(), key, rdma.Limit{RateKbps: kbps}); !errors.Is(err, core.ErrNewReadBack) {
		return err
	}
	return j.device.SetLimit(j.t.Context(), key, rdma.Limit{RateKbps: kbps})
}

func (j *job) set(qp *linuxtest.QP, kbps uint32) {
	j.t.Helper()
	if err := j.try(j.key(qp), kbps); err != nil {
		j.t.Fatalf("QP %d: %v", qp.QPN, err)
	}
}

func rates(qps ...*linuxtest.QP) (kbps []uint32) {
	for _, qp := range qps {
		kbps = append(kbps, qp.Limit().RateKbps)
	}
	return kbps
}

func unreachable(t *testing.T, err error, cause string) {
	t.Helper()
	if got, _ := errors.AsType[core.Unreachable](err); !strings.Contains(string(got), cause) {
		t.Errorf("got %v, want unreachable with %q", err, cause)
	}
}

func TestALimitReachesOnlyItsQP(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	j.process.Hold(j.file) // a dup
	second := j.process.Open(j.card)
	neighbour := j.Start(200, "other", 0, "/").Open(j.card)
	a := j.file.Create(rc(7))
	b := j.file.Create(rc(8))
	c := second.Create(rc(9))
	d := neighbour.Create(rc(8))
	j.set(b, 9000)
	j.set(c, 10_000)
	same(t, rates(a, b, c, d), []uint32{0, 9000, 10_000, 0})
	same(t, j.device.ReadBack(j.key(b)), core.ReadBack{ShaperState: rdma.ShaperState{Allocated: true, RateKbps: 9000}, Readable: true})

	j.set(b, 20_000)
	j.set(a, 20_000)
	same(t, []int{j.Count(linuxtest.Query), j.Count(linuxtest.Modify)}, []int{3, 4})
}

func TestManyHandles(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	first := j.file.Create(raw)
	for peer := range uint32(300) {
		j.file.Create(rc(1 + peer))
	}
	j.set(first, 5000)
	same(t, rates(first), []uint32{5000})
}

func TestBroadcomsAnswers(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	a := j.file.Create(rc(7))
	b := j.file.Create(rc(8))
	ud := j.file.Create(kernel.QP{Type: rdma.UD})
	key := j.key(a)
	// Its kernel side checks none of these.
	for _, limit := range []rdma.Limit{{}, {RateKbps: 7999}, {RateKbps: maxKbps + 1}, {RateKbps: 9000, MaxBurstBytes: 1}, {RateKbps: 9000, TypicalPacketBytes: 1}} {
		same(t, j.device.SetLimit(t.Context(), key, limit), error(rdma.EINVAL))
	}
	same(t, j.try(j.key(ud), 9000), error(rdma.EOPNOTSUPP))
	same(t, j.Count(linuxtest.Modify), 0)

	// Firmware's refusal, its silence, and a kernel before 7.0.
	for errno, want := range map[syscall.Errno]error{syscall.EIO: rdma.EIO, syscall.ETIMEDOUT: rdma.ETIMEDOUT, syscall.EOPNOTSUPP: rdma.EOPNOTSUPP} {
		j.Fail(linuxtest.Modify, errno)
		same(t, j.try(key, 9000), want)
	}
	j.Fail(linuxtest.Modify, nil)

	j.SetSlots(j.card, 1)
	j.set(a, 9000)
	j.set(b, 9000)
	same(t, j.device.ReadBack(j.key(b)), core.ReadBack{Readable: true})
}

func TestNVIDIAsAnswers(t *testing.T) {
	card := inventorytest.Mlx5()
	card.Burst = true
	j := newJob(t, card)
	a := j.file.Create(raw)
	connection := j.file.Create(rc(7))
	same(t, j.try(j.key(connection), 9000), error(rdma.EOPNOTSUPP))

	limit := rdma.Limit{RateKbps: 9000, MaxBurstBytes: 64 << 10, TypicalPacketBytes: 1400}
	same(t, j.device.SetLimit(t.Context(), j.key(a), limit), nil)
	same(t, a.Limit(), limit)
	same(t, j.device.SetLimit(t.Context(), j.key(a), rdma.Limit{MaxBurstBytes: 1}), error(rdma.EINVAL))

	j.SetSlots(j.card, 1)
	same(t, j.try(j.key(a), 10_000), error(rdma.ENOSPC))
	j.set(a, 0)
	same(t, a.Limit(), rdma.Limit{})

	// It would store the rate, and fail the owner's way back to RTS if the table were full by then.
	key := j.key(a)
	a.Change(func(qp *kernel.QP) { qp.State = rdma.Init })
	same(t, j.try(key, 9000), core.ErrGone)
	same(t, a.Limit(), rdma.Limit{})
}

func TestAReusedNumberOrHandleGetsNoLimit(t *testing.T) {
	for name, c := range map[string]struct {
		card     inventorytest.Device
		old, new kernel.QP
		at       linuxtest.Call
	}{
		"before the call":                 {inventorytest.BnxtRe(), rc(7), rc(8), linuxtest.ReadQP},
		"as the file is borrowed":         {inventorytest.BnxtRe(), rc(7), rc(8), linuxtest.Borrow},
		"at the last moment, on Broadcom": {inventorytest.BnxtRe(), rc(7), rc(8), linuxtest.Hold},
		"at the last moment, on NVIDIA":   {inventorytest.Mlx5(), raw, kernel.QP{QPN: 90, Type: rdma.RawPacket, Reading: kernel.Reading{State: rdma.Init}}, linuxtest.Hold},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, c.card)
			old := j.file.Create(c.old)
			other := j.file.Create(rc(9))
			j.set(old, 9000)
			key := j.key(old)
			var successor *linuxtest.QP
			j.Before(c.at, func() {
				old.Destroy()
				successor = j.file.Create(c.new)
			})
			same(t, j.try(key, 10_000), core.ErrGone)
			same(t, rates(successor, other), []uint32{0, 0})
			same(t, j.log.String(), "")
		})
	}
}

func TestAQPThatComesAfterTheCallKeepsItsOwnLimit(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	old := j.file.Create(raw)
	j.set(old, 8000)
	var successor *linuxtest.QP
	j.Before(linuxtest.Release, func() {
		old.Destroy()
		successor = j.file.Create(kernel.QP{QPN: 90, Type: rdma.RawPacket})
		successor.SetOwnLimit(5000)
	})
	j.set(old, 9000)
	list(t, j.device)
	same(t, rates(successor), []uint32{5000})
}

// Netlink shows the same QP as before, and another has its handle.
func TestAHandleThatIsReusedUnseen(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	a := j.file.Create(rc(7))
	b := j.file.Create(rc(8))
	j.set(a, 9000)
	key := j.key(a)
	a.Destroy()
	other := j.file.Create(kernel.QP{QPN: 50, Type: rdma.RC, Reading: kernel.Reading{Peer: 9}})
	again := j.file.Create(rc(7))
	same(t, j.try(key, 10_000), nil)
	same(t, rates(again, b, other), []uint32{10_000, 0, 0})
}

func TestLookAlikesShareTheLowestLimit(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	alike := []*linuxtest.QP{j.file.Create(rc(7)), j.file.Create(rc(7)), j.process.Open(j.card).Create(rc(7))}
	for round, kbps := range []uint32{20_000, 10_000, 30_000, 30_000} {
		for _, qp := range alike {
			j.set(qp, kbps)
			if has := qp.Limit().RateKbps; has == 0 || has > kbps || j.device.ReadBack(j.key(qp)).RateKbps != kbps {
				t.Fatalf("asked for %d: it has %d, and reads back %+v", kbps, has, j.device.ReadBack(j.key(qp)))
			}
		}
		same(t, rates(alike...), []uint32{kbps, kbps, kbps})
		same(t, j.Count(linuxtest.Modify), 3*(round+1))
	}

	j.set(alike[0], 8000)
	j.set(alike[1], 50_000)
	same(t, rates(alike...), []uint32{8000, 8000, 8000})

	// Traffic tells them apart.
	for i, qp := range alike {
		qp.Change(func(qp *kernel.QP) { qp.SendPSN = uint32(100 * (i + 1)) })
	}
	eventually(t, func() bool {
		j.set(alike[1], 60_000)
		return alike[1].Limit().RateKbps == 60_000
	})
	list(t, j.device)
	same(t, rates(alike...), []uint32{8000, 60_000, 30_000})
}

func TestALookAlikeThatGoesLeavesTheOtherItsLimit(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	a := j.file.Create(raw)
	b := j.file.Create(raw)
	j.set(a, 9000)
	j.set(b, 9000)
	key := j.key(b)
	var successor *linuxtest.QP
	j.Before(linuxtest.Hold, func() {
		a.Destroy()
		successor = j.file.Create(kernel.QP{QPN: 90, Type: rdma.RawPacket, Reading: kernel.Reading{State: rdma.Init}})
	})
	same(t, j.try(key, 8000), nil)
	same(t, rates(b, successor), []uint32{8000, 0})
}

func TestALookAlikeThatMustNotBeLimited(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	parents := j.file.Create(rc(7))
	child := j.Start(101, "worker", 0, "/")
	child.Hold(j.file)
	own := child.Open(j.card).Create(rc(7))
	unreachable(t, j.try(j.key(own), 9000), "nothing that tells it from another")
	same(t, rates(parents, own), []uint32{0, 0})
	if j.listed(own).Unreachable == "" {
		t.Error("the listing forgets that")
	}

	eventually(t, func() bool {
		own.Change(func(qp *kernel.QP) { qp.SendPSN++ })
		return j.listed(own).Unreachable == ""
	})
	j.set(own, 9000)
	same(t, rates(parents, own), []uint32{0, 9000})
}

func TestALookAlikeMadeSinceTheListing(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	a := j.file.Create(raw)
	key := j.key(a)
	j.file.Create(raw)
	same(t, j.try(key, 9000), nil)
	same(t, rates(a), []uint32{9000})
}

func TestAProcessThatExitsDuringACall(t *testing.T) {
	for _, at := range []linuxtest.Call{linuxtest.Descriptors, linuxtest.Borrow, linuxtest.ReadQP, linuxtest.Query, linuxtest.Modify} {
		j := newJob(t, inventorytest.BnxtRe())
		key := j.key(j.file.Create(rc(7)))
		var stranger *linuxtest.QP
		j.Before(at, func() {
			j.process.Exit()
			stranger = j.Start(100, "stranger", 0, "/").Open(j.card).Create(rc(7))
		})
		if err := j.try(key, 9000); !errors.Is(err, core.ErrGone) || stranger.Limit().RateKbps != 0 {
			t.Errorf("at %q: got %v, and the new process with its PID has %+v", at, err, stranger.Limit())
		}
	}
}

func TestARefusedLoan(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	j.Fail(linuxtest.Borrow, syscall.EPERM)
	found := j.listed(j.file.Create(rc(7)))
	unreachable(t, core.Unreachable(found.Unreachable), "CAP_SYS_PTRACE")
	unreachable(t, j.try(found.Key(), 9000), "CAP_SYS_PTRACE")
}

func TestASilentDeviceIsNotTakenForAnEmptyOne(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	key := j.key(j.file.Create(rc(7)))
	j.Fail(linuxtest.Query, syscall.ETIMEDOUT)
	same(t, j.try(key, 9000), error(rdma.ETIMEDOUT))
	j.Fail(linuxtest.ListQPs, syscall.EMSGSIZE) // what netlink makes of any failure of the driver
	j.Fail(linuxtest.ReadQP, syscall.EMSGSIZE)
	if _, err := j.device.QPs(t.Context(), nil); err == nil {
		t.Error("the listing did not fail")
	}
}

func TestALookAlikesOwnLowerLimitIsNotRaised(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	modest := j.file.Create(rc(7))
	plain := j.file.Create(rc(7))
	modest.SetOwnLimit(10_000)
	unreachable(t, j.try(j.key(plain), 50_000), "nothing that tells it from another")
	same(t, rates(modest, plain), []uint32{10_000, 0})

	eventually(t, func() bool {
		plain.Change(func(qp *kernel.QP) { qp.SendPSN++ })
		return j.listed(plain).Unreachable == ""
	})
	j.set(plain, 50_000)
	same(t, rates(modest, plain), []uint32{10_000, 50_000})
}

// A refusal would be remembered, and the limit never lifted.
func TestUnknownCapabilitiesAreNoRefusal(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	qp := j.file.Create(raw)
	j.RemoveTool("ibv_devinfo")
	j.device = linux.New(j.config).Scan(t.Context())[0]
	err := j.try(j.key(qp), 0)
	if _, isErrno := errors.AsType[rdma.Errno](err); err == nil || isErrno {
		t.Errorf("got %v", err)
	}
}

func TestABurstNeedsTheCapability(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	same(t, j.device.SetLimit(t.Context(), j.key(j.file.Create(raw)), rdma.Limit{RateKbps: 9000, MaxBurstBytes: 1}), error(rdma.EINVAL))
}
