package devicesim_test

import (
	"slices"
	"testing"
	"time"

	"qpacer/devicesim"
	"qpacer/devicesim/efa"
	"qpacer/rdma"
)

// queue is an EFA device's admin queue.
type queue struct {
	*rig
	dev *devicesim.Device
}

func newQueue(t *testing.T, changes ...func(*devicesim.Card)) queue {
	r := newRig(t)
	return queue{r, r.device(devicesim.EFA, changes...)}
}

func (q queue) gives(status efa.Status, errno rdma.Errno, cmd efa.Command) efa.Completion {
	q.t.Helper()
	done, err := q.dev.Admin(cmd, "")
	q.must(err)
	if done.Status != status || done.Errno != errno || (done.Detail == "") != (errno == "") {
		q.t.Fatalf("%+v: got %s, %q (%s), want %s, %q", cmd, done.Status, done.Errno, done.Detail, status, errno)
	}
	return done
}

func (q queue) ok(cmd efa.Command) efa.Completion {
	q.t.Helper()
	return q.gives(efa.Success, "", cmd)
}

func (q queue) illegal(cmd efa.Command) {
	q.t.Helper()
	q.gives(efa.IllegalParameter, rdma.EINVAL, cmd)
}

func TestAdminQPLifecycle(t *testing.T) {
	q := newQueue(t)
	uar := q.ok(efa.Command{Opcode: efa.AllocUAR}).UAR
	pd := q.ok(efa.Command{Opcode: efa.AllocPD}).PD
	q.illegal(efa.Command{Opcode: efa.CreateCQ, UAR: uar, CQDepth: 65536})
	cq := q.ok(efa.Command{Opcode: efa.CreateCQ, UAR: uar, CQDepth: 1024}).CQ
	create := efa.Command{Opcode: efa.CreateQP, QPType: rdma.SRD, PD: pd, UAR: uar, SendCQ: cq, RecvCQ: cq}
	for _, spoil := range []func(*efa.Command){
		func(c *efa.Command) { c.QPType = rdma.RC }, func(c *efa.Command) { c.PD++ }, func(c *efa.Command) { c.RecvCQ = 0 },
		func(c *efa.Command) { c.SendQueueDepth = 4097 }, func(c *efa.Command) { c.RecvQueueDepth = 32769 },
	} {
		bad := create
		spoil(&bad)
		q.illegal(bad)
	}
	handle := q.ok(create).QPHandle
	q.illegal(efa.Command{Opcode: efa.ModifyQP, QPHandle: handle, QPState: rdma.RTS})
	q.ok(efa.Command{Opcode: efa.ModifyQP, QPHandle: handle, QPState: rdma.Init})
	state := q.ok(efa.Command{Opcode: efa.QueryQP, QPHandle: handle}).QPState
	listed := slices.Collect(q.dev.List)
	if state != rdma.Init || len(listed) != 1 || listed[0].State != state {
		t.Errorf("the QP is in %s, and listed as %+v", state, listed)
	}

	frees := []efa.Command{{Opcode: efa.DeallocPD, PD: pd}, {Opcode: efa.DestroyCQ, CQ: cq}, {Opcode: efa.DeallocUAR, UAR: uar}}
	for _, free := range frees {
		q.gives(efa.ResourceBusy, rdma.EINVAL, free)
	}
	for _, free := range append([]efa.Command{{Opcode: efa.DestroyQP, QPHandle: handle}}, frees...) {
		q.ok(free)
		q.illegal(free)
	}
	q.illegal(efa.Command{Opcode: efa.QueryQP, QPHandle: handle})
	wantCounters(t, q.dev.Counters().Device, map[string]uint64{"create_qp_err": 5, "create_cq_err": 1, "cmds_err": 15})
}

func TestAdminEnforcesEachLimit(t *testing.T) {
	one := new(uint32(1))
	q := newQueue(t, func(c *devicesim.Card) {
		c.Capabilities.MaxPD = one
		c.Capabilities.MaxCQ = one
		c.Capabilities.MaxQP = one
		c.Capabilities.MaxAH = one
		c.Capabilities.MaxMR = one
	})
	for range 255 {
		q.ok(efa.Command{Opcode: efa.AllocUAR})
	}
	for _, cmd := range []efa.Command{
		{Opcode: efa.AllocUAR}, {Opcode: efa.AllocPD}, {Opcode: efa.CreateCQ, UAR: 1, CQDepth: 16}, {Opcode: efa.RegMR, PD: 1, MRLength: 1},
		{Opcode: efa.CreateQP, QPType: rdma.UD, PD: 1, UAR: 1, SendCQ: 1, RecvCQ: 1},
	} {
		q.ok(cmd)
		q.gives(efa.AllocationFailure, rdma.ENOMEM, cmd)
	}
	first := efa.Command{Opcode: efa.CreateAH, PD: 1, DestAddr: "fe80::1"}
	other := efa.Command{Opcode: efa.CreateAH, PD: 1, DestAddr: "fe80::2"}
	ah := q.ok(first).AH
	if again := q.ok(first).AH; again != ah {
		t.Errorf("one destination has the handles %d and %d", ah, again)
	}
	for range 2 {
		q.gives(efa.AllocationFailure, rdma.ENOMEM, other)
		q.ok(efa.Command{Opcode: efa.DestroyAH, PD: 1, AH: ah})
	}
	q.ok(other)
	q.ok(efa.Command{Opcode: efa.DeregMR, LKey: 1})
	q.ok(efa.Command{Opcode: efa.RegMR, PD: 1, MRLength: 1})
	wantCounters(t, q.ok(efa.Command{Opcode: efa.GetFeature, Feature: "QUEUE_ATTR"}).Attributes, map[string]uint64{"max_qp": 1, "max_sq_depth": 4096})
}

func TestAdminRegistersMemory(t *testing.T) {
	q := newQueue(t)
	pd := q.ok(efa.Command{Opcode: efa.AllocPD}).PD
	shift := func(n uint32) *uint32 { return &n }
	for _, c := range []struct {
		cmd    efa.Command
		status efa.Status
		pages  uint32
		list   string
	}{
		{efa.Command{MRLength: 16384}, efa.Success, 4, "inline"},
		{efa.Command{MRLength: 16384, IOVA: 1}, efa.Success, 5, "direct"},
		{efa.Command{MRLength: 16384, IOVA: 1, PageNum: 4}, efa.IllegalParameter, 0, ""},
		{efa.Command{MRLength: 16385, PageList: "inline"}, efa.MalformedRequest, 0, ""},
		{efa.Command{MRLength: 16385, PageList: "indirect"}, efa.Success, 5, "indirect"},
		{efa.Command{MRLength: 96 << 30, PageShift: shift(21), Permissions: 7}, efa.Success, 49152, "indirect"},
		{efa.Command{MRLength: 4 << 30, PageShift: shift(30), Permissions: 4}, efa.Success, 4, "inline"},
		{efa.Command{MRLength: 96<<30 + 1}, efa.IllegalParameter, 0, ""},
		{efa.Command{}, efa.IllegalParameter, 0, ""},
		{efa.Command{MRLength: 2, IOVA: 1<<64 - 1}, efa.IllegalParameter, 0, ""},
		{efa.Command{MRLength: 1, PageShift: shift(11)}, efa.IllegalParameter, 0, ""},
		{efa.Command{MRLength: 1, PageShift: shift(32)}, efa.IllegalParameter, 0, ""},
		{efa.Command{MRLength: 1, PageShift: shift(64)}, efa.MalformedRequest, 0, ""},
		{efa.Command{MRLength: 1, Permissions: 2}, efa.IllegalParameter, 0, ""},
		{efa.Command{MRLength: 1, Permissions: 8}, efa.MalformedRequest, 0, ""},
		{efa.Command{MRLength: 1, Physical: true}, efa.IllegalParameter, 0, ""},
	} {
		c.cmd.Opcode = efa.RegMR
		c.cmd.PD = pd
		errno := rdma.EINVAL
		if c.status == efa.Success {
			errno = ""
		}
		if done := q.gives(c.status, errno, c.cmd); done.PageNum != c.pages || done.PageList != c.list {
			t.Errorf("%+v: %d pages, %q", c.cmd, done.PageNum, done.PageList)
		}
	}
}

func TestAdminOpcodesAndFeatures(t *testing.T) {
	q := newQueue(t)
	q.gives(efa.UnsupportedOpcode, rdma.EOPNOTSUPP, efa.Command{Opcode: 18})
	q.gives(efa.BadOpcode, rdma.EINVAL, efa.Command{Opcode: 22})
	q.illegal(efa.Command{Opcode: efa.SetFeature, Feature: "QUEUE_ATTR"})
	q.illegal(efa.Command{Opcode: efa.SetFeature, Feature: "AENQ_CONFIG", EnabledGroups: 32})
	q.ok(efa.Command{Opcode: efa.SetFeature, Feature: "AENQ_CONFIG", EnabledGroups: 16})
	wantCounters(t, q.ok(efa.Command{Opcode: efa.GetFeature, Feature: "AENQ_CONFIG"}).Attributes, map[string]uint64{"enabled_groups": 16})
}

func TestEFAWorksThroughItsQueue(t *testing.T) {
	q := newQueue(t)
	qp := q.qp(q.dev, rdma.SRD, offer("read", "8Mbps", 1000))
	q.now += 2 * time.Second
	reading := q.dev.Counters()
	// A UAR, a PD, a CQ, the QP, three transitions and five GET_STATS.
	wantCounters(t, reading.Device, map[string]uint64{"submitted_cmds": 12, "completed_cmds": 12, "keep_alive_rcvd": 2})
	wantCounters(t, reading.Ports[0].Counters, map[string]uint64{"rdma_read_wrs": 2000, "rdma_read_bytes": 2_000_000, "tx_bytes": 148_000})
	q.must(q.dev.SetCounter(1, "tx_pkts", 5))
	wantCounters(t, q.ok(efa.Command{Opcode: efa.GetStats}).Stats, map[string]uint64{"tx_pkts": 5, "rx_pkts": 2000})

	q.must(q.dev.Inject(devicesim.CommandTimeout))
	q.want(qp.move(rdma.Err), rdma.ETIME)
	q.want(q.dev.DestroyQP(qp.QPN), rdma.ENODEV)
	q.gives(efa.NoCompletion, rdma.ENODEV, efa.Command{Opcode: efa.AllocPD})
	reading = q.dev.Counters()
	if len(reading.Ports[0].Counters) != 0 || reading.Device["no_completion_cmds"] != 1 {
		t.Errorf("with the queue stopped: %+v", reading)
	}
	q.dev.ClearFaults()
	q.must(qp.move(rdma.Err))
}
