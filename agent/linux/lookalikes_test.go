package linux_test

import (
	"slices"
	"syscall"
	"testing"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/linuxtest"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

func TestALiftThatWaitedForALookAlikeIsMadeWhenTheLookAlikeGoes(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	a := j.file.Create(rc(7))
	b := j.file.Create(rc(7))
	j.set(a, 9000)
	j.set(b, 9000)
	j.set(a, maxKbps)
	b.Destroy()
	same(t, j.listed(a).ReadBack.RateKbps, maxKbps)
	same(t, rates(a), []uint32{maxKbps})
}

func TestALimitThatADeadLookAlikeLeftIsPutRight(t *testing.T) {
	for _, failure := range []error{nil, syscall.EIO} {
		j := newJob(t, inventorytest.Mlx5())
		limited := j.file.Create(raw)
		free := j.file.Create(raw)
		dying := j.file.Create(raw)
		j.set(limited, 9000)
		key := j.key(dying)
		// The newest handle comes first, so it goes with two of three calls made.
		j.Before(linuxtest.Release, func() { j.Before(linuxtest.Release, limited.Destroy) })
		same(t, j.try(key, 8000), nil)
		same(t, rates(free, dying), []uint32{8000, 8000})
		dying.Destroy()

		j.Fail(linuxtest.Modify, failure)
		if found := j.listed(free); free.Limit().RateKbps != 0 && found.Unreachable == "" {
			t.Errorf("with %v: it has %+v, and nothing says so", failure, free.Limit())
		}
		j.Fail(linuxtest.Modify, nil)
		same(t, j.listed(free).Unreachable, "")
		same(t, rates(free), []uint32{0})
	}
}

func TestALookAlikeThatAsksAndGoesInMidCallLeavesNoLimit(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	asking := j.file.Create(raw)
	free := j.file.Create(raw)
	key := j.key(asking)
	j.Before(linuxtest.Modify, func() { j.Before(linuxtest.Release, asking.Destroy) })
	same(t, j.try(key, 9000), core.ErrGone)
	same(t, rates(free), []uint32{9000})
	list(t, j.device)
	same(t, rates(free), []uint32{0})
}

func TestLookAlikesGetTheirOwnLimitsOnceTrafficTellsThemApart(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	alike := []*linuxtest.QP{j.file.Create(rc(7)), j.file.Create(rc(7)), j.file.Create(rc(7))}
	j.set(alike[0], 8000)
	j.set(alike[1], 50_000)
	for i, qp := range alike {
		qp.Change(func(qp *kernel.QP) { qp.SendPSN = uint32(100 * (i + 1)) })
	}
	eventually(t, func() bool {
		list(t, j.device)
		return slices.Equal(rates(alike...), []uint32{8000, 50_000, maxKbps})
	})
}

func TestALimitSharedWithALookAlikeIsNotTakenForItsOwn(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	a := j.file.Create(rc(7))
	key := j.key(a)
	b := j.file.Create(rc(7))
	same(t, j.try(key, 9000), nil)
	same(t, rates(b), []uint32{9000})
	same(t, j.listed(b).ReadBack, core.ReadBack{Readable: true})

	// Nobody has asked for it, so it goes with the look-alike.
	a.Destroy()
	list(t, j.device)
	same(t, rates(b), []uint32{maxKbps})
}

func TestAnApplicationsOwnLimitIsNotSharedWithALookAlike(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	modest := j.file.Create(rc(7))
	plain := j.file.Create(rc(7))
	modest.SetOwnLimit(10_000)
	unreachable(t, j.try(j.key(modest), 10_000), "nothing that tells it from another")
	same(t, rates(modest, plain), []uint32{10_000, 0})
}

func TestLookAlikesThatCanTakeNoLimitCostNoQuery(t *testing.T) {
	for _, card := range []inventorytest.Device{inventorytest.BnxtRe(), inventorytest.Mlx5()} {
		j := newJob(t, card)
		like := kernel.QP{Type: card.PacedTypes[0]}
		alike := []*linuxtest.QP{j.file.Create(like), j.file.Create(like)}
		j.set(alike[0], 9000)
		for _, qp := range alike {
			qp.Enter(rdma.Err)
		}
		queries := j.Count(linuxtest.Query)
		same(t, j.listed(alike[1]).Unreachable, "")
		same(t, j.Count(linuxtest.Query), queries)
	}
}

func TestLookAlikesThatCannotBeMatchedAreTriedTogether(t *testing.T) {
	const count = 40
	j := newJob(t, inventorytest.Mlx5())
	for range count {
		j.file.Create(raw)
	}
	j.file.Create(kernel.QP{Type: rdma.UD})
	for _, found := range list(t, j.device) {
		if found.Type == rdma.RawPacket {
			unreachable(t, j.try(found.Key(), 9000), "nothing that tells it from another")
		}
	}
	if queries := j.Count(linuxtest.Query); queries > 10*count {
		t.Errorf("%d queries for %d QPs", queries, count)
	}
}
