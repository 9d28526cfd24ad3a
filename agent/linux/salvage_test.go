package linux_test

import (
	"syscall"
	"testing"

	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/linuxtest"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

// mlx5 fails every query of an RSS QP, which is on no port, on kernels that list those.
func TestAQPOnNoPortThatCannotBeQueriedCostsNoOther(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	rss := j.file.Create(raw)
	rss.Change(func(qp *kernel.QP) { qp.Port = 0 })
	rss.FailQueries(syscall.ENOSYS)
	sender := j.file.Create(kernel.QP{Type: rdma.RawPacket, QPN: 0xabcdef})

	j.set(sender, 9000)
	same(t, rates(sender), []uint32{9000})
	if reads := j.Count(linuxtest.ReadQP); reads > 10 {
		t.Errorf("it took %d readings by number", reads)
	}
}

func TestAQPWhoseQueryFailsCostsNoOther(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	broken := j.file.Create(rc(7))
	known := j.file.Create(rc(8))
	key := j.key(broken)
	broken.FailQueries(syscall.EIO)
	next := j.file.Create(rc(9))

	j.set(known, 9000)
	j.set(next, 10_000)
	same(t, rates(broken, known, next), []uint32{0, 9000, 10_000})
	found := j.listed(broken)
	if found.Key() != key || found.PID != 100 || found.Unreachable == "" {
		t.Errorf("the QP that fails is %+v", found)
	}
	eventually(t, j.device.Rested)
	same(t, j.device.Poll(), false)

	broken.FailQueries(nil)
	j.set(broken, 11_000)
	same(t, j.listed(broken).Unreachable, "")
}

func TestQPsAreSearchedForWhereNoListingHasEverWorked(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	broken := j.file.Create(rc(7))
	broken.FailQueries(syscall.EINVAL)
	j.file.Create(rc(8))
	far := j.file.Create(kernel.QP{Type: rdma.RC, QPN: 20_000})

	eventually(t, func() bool { return len(list(t, j.device)) == 3 })
	j.set(far, 9000)
	if found := j.listed(broken); found.Type != "UNKNOWN" || found.PID != 0 || found.Unreachable == "" {
		t.Errorf("the QP that fails is %+v", found)
	}
	j.loggedOnce(t, "invalid argument")

	before := j.Count(linuxtest.ReadQP)
	list(t, j.device)
	if reads := j.Count(linuxtest.ReadQP) - before; reads > 10 {
		t.Errorf("with all found, a listing takes %d readings", reads)
	}
}
