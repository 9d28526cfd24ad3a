package linuxtest

import (
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"syscall"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

// Call is a kind of system call.
type Call string

// The kinds of call. SkipFirst is not a call: while it is set to fail, a listing skips its first QP, as the kernel's does
// when another is destroyed under it.
const (
	ListQPs     Call = "list QPs"
	ReadQP      Call = "read a QP by netlink"
	Descriptors Call = "list descriptors"
	Borrow      Call = "borrow"
	Query       Call = "query by handle"
	Modify      Call = "modify"
	Guard       Call = "load the guard"
	Hold        Call = "hold a QP"
	Release     Call = "go on after a release"
	SkipFirst   Call = "skip"
)

// Count says how many calls of a kind have been made.
func (m *Machine) Count(call Call) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.calls[call]
}

// Before has something happen just ahead of the next call of a kind.
func (m *Machine) Before(call Call, event func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hooks[call] = event
}

// Fail makes every call of a kind fail, or with nil work again.
func (m *Machine) Fail(call Call, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failures[call] = err
}

// calls is the model's kernel.Calls. It has its own copy of the numbers and layouts in the kernel's headers, so that a
// mistake in package kernel's copy fails a test.
type calls struct{ *Machine }

// begin counts a call, and returns the failure that is set for it. It needs the lock, which it lets go of for a hook.
func (m *Machine) begin(call Call) error {
	if event := m.hooks[call]; event != nil {
		delete(m.hooks, call)
		m.mu.Unlock()
		event()
		m.mu.Lock()
	}
	m.calls[call]++
	return m.failures[call]
}

var (
	native      = binary.NativeEndian
	typeNumbers = map[rdma.QPType]uint8{"GSI": 1, rdma.RC: 2, rdma.UC: 3, rdma.UD: 4, rdma.RawPacket: 8, "DRIVER": 255}
)

func (c *Card) driverID() uint32 {
	if c.isBroadcom() {
		return 6
	}
	return 1
}

func (c *Card) deviceNumber() uint64 { return 231<<8 | uint64(c.index) }

func (c calls) Descriptors(pid int, device uint64) (found []kernel.Descriptor, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.begin(Descriptors); err != nil {
		return nil, err
	}
	p := c.processes[pid]
	if p == nil {
		return nil, syscall.ENOENT
	}
	for _, fd := range slices.Sorted(maps.Keys(p.files)) {
		if p.files[fd].card.deviceNumber() == device {
			found = append(found, kernel.Descriptor{PID: pid, FD: fd})
		}
	}
	return found, nil
}

func (c calls) file(d kernel.Descriptor) *File {
	if p := c.processes[d.PID]; p != nil {
		return p.files[d.FD]
	}
	return nil
}

func (c calls) SameFile(a, b kernel.Descriptor) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.file(a) != nil && c.file(a) == c.file(b)
}

func (c calls) Borrow(d kernel.Descriptor, device uint64) (kernel.File, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.begin(Borrow); err != nil {
		return nil, err
	}
	f := c.file(d)
	switch {
	case c.processes[d.PID] == nil && d.PID != os.Getpid():
		return nil, syscall.ESRCH
	case f == nil || f.card.deviceNumber() != device:
		return nil, syscall.EBADF
	default:
		c.borrowed++
		return loan{f}, nil
	}
}

func (c calls) Guard() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.begin(Guard)
}

// loan is a file that the agent has borrowed.
type loan struct{ *File }

func (l loan) Hold(handle uint32) (release func(), err error) {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	if l.m.calls[Guard] == 0 || l.m.failures[Guard] != nil {
		return nil, kernel.ErrGuardIdle
	}
	if err := l.m.begin(Hold); err != nil {
		return nil, err
	}
	held := hold{l.File, handle}
	l.m.holds[held] = true
	return func() {
		l.m.mu.Lock()
		defer l.m.mu.Unlock()
		delete(l.m.holds, held)
		_ = l.m.begin(Release)
	}, nil
}

// hold names a QP that the agent holds against its owner's verbs.
type hold struct {
	file   *File
	handle uint32
}

func (l loan) LastVerb(handle uint32) (kernel.Verb, error) {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	verb := l.verbs[handle]
	verb.Stamp.File = uint64(l.pd)
	return verb, nil
}

// use finds the QP that a command is about, which the agent must hold.
func (l loan) use(handle uint32) *QP {
	if !l.m.holds[hold{l.File, handle}] {
		l.m.t.Errorf("a call on handle %d, which is not held, could collide with its owner's", handle)
	}
	return l.find(handle)
}

func (l loan) Close() error {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	l.m.borrowed--
	return nil
}

func (l loan) Ioctl(driverID uint32, method uint16, attributes ...kernel.Attribute) error {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	given := map[uint16][]byte{}
	for _, a := range attributes {
		given[a.ID] = a.Data
	}

	// From rdma/ib_user_ioctl_cmds.h and rdma/ib_user_verbs.h.
	const (
		invokeWrite, commandIn, commandOut, command, driverIn = 0, 0, 1, 2, 4096
		listHandles, object, total, handles                   = 1, 0, 1, 2
		objectQP, queryQP, extendedModifyQP                   = 4, 25, 0x80000000 | 26
	)
	switch {
	case driverID != l.card.driverID():
		return syscall.EINVAL
	case method == listHandles && native.Uint64(given[object]) == objectQP:
		count := min(len(l.qps), len(given[handles])/4)
		for i := range count {
			native.PutUint32(given[handles][4*i:], l.qps[len(l.qps)-1-i].handle)
		}
		native.PutUint32(given[total], uint32(count))
		return nil
	case method == invokeWrite && native.Uint64(given[command]) == queryQP:
		return l.query(given[commandIn], given[commandOut])
	case method == invokeWrite && native.Uint64(given[command]) == extendedModifyQP:
		return l.modify(given[commandIn], given[driverIn])
	}
	return syscall.EPROTONOSUPPORT
}

func (l loan) query(command, response []byte) error {
	if err := l.m.begin(Query); err != nil {
		return err
	}
	qp := l.use(native.Uint32(command[8:]))
	if qp == nil {
		return syscall.ENOENT
	}
	if qp.queryErr != nil {
		return qp.queryErr
	}
	native.PutUint32(response[88:], qp.ReceivePSN)
	native.PutUint32(response[92:], qp.SendPSN)
	native.PutUint32(response[96:], qp.Peer)
	response[108] = uint8(slices.Index(rdma.QPStates, qp.State))
	return nil
}

func (l loan) modify(command, driverData []byte) error {
	if err := l.m.begin(Modify); err != nil {
		return err
	}
	if mask := native.Uint32(command[68:]); mask != 1<<25 {
		l.m.t.Errorf("a modify has the mask %#x, not the rate alone", mask)
	}
	qp := l.use(native.Uint32(command[64:]))
	if qp == nil {
		return syscall.ENOENT
	}
	takesRate := qp.State == rdma.RTS || qp.State == rdma.RTR && l.card.isBroadcom()
	if !takesRate {
		l.m.t.Errorf("a modify has reached a QP in %s", qp.State)
	}
	limit := rdma.Limit{RateKbps: native.Uint32(command[112:])}
	if driverData != nil {
		limit.MaxBurstBytes = native.Uint32(driverData[4:])
		limit.TypicalPacketBytes = native.Uint16(driverData[8:])
	}
	return qp.setLimit(limit)
}
