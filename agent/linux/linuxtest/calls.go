package linuxtest

import (
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/mdlayher/netlink"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

// Call is a kind of system call.
type Call string

// The calls. SkipFirst is none: while it is set to fail, a listing skips its first QP, as the kernel's does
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

// calls has its own copy of the kernel's numbers and layouts, from the headers, so that it judges package kernel's.
type calls struct{ *Machine }

// begin is called with the lock, which it lets go of for a hook.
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

func (c calls) Netlink(request netlink.Message) (answer []netlink.Message, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	attributes, err := netlink.UnmarshalAttributes(request.Data)
	if err != nil {
		return nil, err
	}
	given := map[uint16][]byte{}
	for _, a := range attributes {
		given[a.Type] = a.Data
	}
	reply := func(write func(*netlink.AttributeEncoder)) {
		message := netlink.NewAttributeEncoder()
		write(message)
		data, err := message.Encode()
		c.check(err)
		answer = append(answer, netlink.Message{Data: data})
	}
	command := request.Header.Type - 5<<10
	dump := request.Header.Flags&netlink.Dump != 0
	if command == 1 {
		for _, card := range c.cards {
			reply(func(e *netlink.AttributeEncoder) { e.Uint32(1, card.index); e.String(2, card.Name) })
		}
		return answer, nil
	}
	at := slices.IndexFunc(c.cards, func(card *Card) bool { return given[1] != nil && card.index == native.Uint32(given[1]) })
	if at < 0 {
		return nil, syscall.EINVAL
	}
	card := c.cards[at]
	row := func(table, entry uint16, write func(*netlink.AttributeEncoder)) {
		reply(func(e *netlink.AttributeEncoder) {
			e.Nested(table, func(e *netlink.AttributeEncoder) error {
				e.Nested(entry, func(e *netlink.AttributeEncoder) error { write(e); return nil })
				return nil
			})
		})
	}
	switch {
	case command == 9:
		row(15, 16, func(e *netlink.AttributeEncoder) { e.String(17, "qp"); e.Uint64(18, uint64(len(card.qps))) })
	case command == 10 && dump:
		err = c.begin(ListQPs)
		for i, qpn := range slices.Sorted(maps.Keys(card.qps)) {
			qp := card.qps[qpn]
			hidden := qp.Type == "DRIVER" && given[97] == nil
			skipped := i == 0 && c.failures[SkipFirst] != nil
			onOtherPort := given[3] != nil && qp.Port != native.Uint32(given[3])
			if hidden || skipped || onOtherPort {
				continue
			}
			if qp.queryErr != nil {
				return nil, qp.queryErr
			}
			row(19, 20, qp.encode)
		}
	case command == 10 && given[3] != nil:
		err = c.begin(ReadQP)
		qp := card.qps[native.Uint32(given[21])]
		switch {
		case qp == nil:
			return nil, syscall.ENOENT
		case qp.Port != native.Uint32(given[3]):
			return nil, syscall.EAGAIN
		case qp.queryErr != nil:
			return nil, qp.queryErr
		}
		reply(qp.encode)
	case command == 14:
		for _, p := range c.processes {
			for _, f := range p.files {
				if f.pd == native.Uint32(given[60]) && f.maker == p {
					reply(func(e *netlink.AttributeEncoder) { e.Uint32(28, uint32(p.pid)) })
				}
			}
		}
	case command == 15:
		reply(func(e *netlink.AttributeEncoder) { e.Uint64(72, card.deviceNumber()); e.Uint32(73, card.driverID()) })
	default:
		err = syscall.EINVAL
	}
	return answer, err
}

func (q *QP) encode(e *netlink.AttributeEncoder) {
	e.Uint32(3, q.Port)
	e.Uint32(21, q.QPN)
	if q.Module != "" {
		e.String(29, q.Module)
	} else {
		e.Uint32(60, q.PD)
	}
	if q.Thread > 0 {
		e.Uint32(28, uint32(q.Thread))
	}
	if q.Type == rdma.RC || q.Type == rdma.UC {
		e.Uint32(22, q.Peer)
		e.Uint32(23, q.ReceivePSN)
	}
	e.Uint32(24, q.SendPSN)
	e.Uint8(26, typeNumbers[q.Type])
	e.Uint8(27, uint8(slices.Index(rdma.QPStates, q.State)))
}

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
	switch err, f := c.begin(Borrow), c.file(d); {
	case err != nil:
		return nil, err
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
	switch {
	case driverID != l.card.driverID():
		return syscall.EINVAL
	case method == 1 && native.Uint64(given[0]) == 4:
		count := min(len(l.qps), len(given[2])/4)
		for i := range count {
			native.PutUint32(given[2][4*i:], l.qps[len(l.qps)-1-i].handle)
		}
		native.PutUint32(given[1], uint32(count))
		return nil
	case method == 0 && native.Uint64(given[2]) == 25:
		return l.query(given[0], given[1])
	case method == 0 && native.Uint64(given[2]) == 0x80000000|26:
		return l.modify(given[0], given[4096])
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
	if qp.State != rdma.RTS && (qp.State != rdma.RTR || !l.card.isBroadcom()) {
		l.m.t.Errorf("a modify has reached a QP in %s", qp.State)
	}
	limit := rdma.Limit{RateKbps: native.Uint32(command[112:])}
	if driverData != nil {
		limit.MaxBurstBytes = native.Uint32(driverData[4:])
		limit.TypicalPacketBytes = native.Uint16(driverData[8:])
	}
	return qp.setLimit(limit)
}
