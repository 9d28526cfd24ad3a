package linuxtest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

// Card is a device in the kernel's model. Broadcom's behaves as bnxt_re does in Linux 7.0, and any other as mlx5 in 7.2.
type Card struct {
	inventorytest.Device
	index uint32
	qps   map[uint32]*QP
	// slots is how many shapers or rate-table entries it has.
	slots int
}

// Process is a process in the model.
type Process struct {
	m     *Machine
	pid   int
	files map[int]*File
}

// File is an open uverbs file, with one protection domain.
type File struct {
	m     *Machine
	card  *Card
	pd    uint32
	maker *Process
	qps   []*QP // oldest first
	// verbs are what the guard has seen, by handle.
	verbs map[uint32]kernel.Verb
}

// QP is a queue pair in the model.
type QP struct {
	kernel.QP
	m      *Machine
	card   *Card
	file   *File
	handle uint32
	limit  rdma.Limit
	// queryErr is the driver's answer to any query of it.
	queryErr error
}

func (m *Machine) setCards(devices []inventorytest.Device) {
	var cards []*Card
	for _, d := range devices {
		card := &Card{Device: d, qps: map[uint32]*QP{}, slots: 1 << 20}
		m.mu.Lock()
		if old := m.card(d.Name); old != nil && old.GUID == d.GUID {
			card.index = old.index
		} else {
			m.lastID++
			card.index = m.lastID
		}
		m.mu.Unlock()
		cards = append(cards, card)
		for _, listed := range d.QPs {
			qp := kernel.QP{QPN: listed.QPN, Type: listed.Type, Reading: kernel.Reading{State: listed.State}}
			if listed.Peer != nil {
				qp.Peer = listed.Peer.QPN
			}
			file := &File{m: m, card: card, verbs: map[uint32]kernel.Verb{}}
			if listed.Kernel {
				qp.Module = listed.Comm
			} else {
				file = m.Start(int(listed.PID), listed.Comm, 0, "/").open(card)
			}
			file.Create(qp).SetOwnLimit(d.Shapers[qp.QPN].RateKbps)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cards = cards
}

func (m *Machine) card(name string) *Card {
	for _, card := range m.cards {
		if card.Name == name {
			return card
		}
	}
	return nil
}

// SetSlots says how many shapers or rate-table entries a device has.
func (m *Machine) SetSlots(device string, slots int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.card(device).slots = slots
}

// Start makes a process, in a group of cgroup v2.
func (m *Machine) Start(pid int, comm string, uid int, cgroup string) *Process {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastID++
	dir := m.ProcPath(strconv.Itoa(pid))
	m.Write(filepath.Join(dir, "stat"), fmt.Sprintf("%d (%s) S%s %d%s", pid, comm, strings.Repeat(" 0", 18), m.lastID, strings.Repeat(" 0", 30)))
	m.Write(filepath.Join(dir, "cgroup"), "0::"+cgroup)
	m.Write(filepath.Join(dir, "status"), fmt.Sprintf("Tgid:\t%d\nUid:\t%d\t%[2]d\t%[2]d\t%[2]d", pid, uid))
	m.processes[pid] = &Process{m: m, pid: pid, files: map[int]*File{}}
	return m.processes[pid]
}

// Thread makes a thread of the process.
func (p *Process) Thread(id int) {
	p.m.Write(p.m.ProcPath(fmt.Sprint(id, "/status")), fmt.Sprintf("Tgid:\t%d\nUid:\t0\t0\t0\t0", p.pid))
}

// Open opens a device.
func (p *Process) Open(device string) *File {
	p.m.mu.Lock()
	card := p.m.card(device)
	p.m.mu.Unlock()
	return p.open(card)
}

func (p *Process) open(card *Card) *File {
	p.m.mu.Lock()
	p.m.lastID++
	f := &File{m: p.m, card: card, pd: p.m.lastID, maker: p, verbs: map[uint32]kernel.Verb{}}
	p.m.mu.Unlock()
	p.Hold(f)
	return f
}

// Hold gives the process another descriptor of a file, as dup or fork would.
func (p *Process) Hold(f *File) {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	p.files[3+len(p.files)] = f
}

// CloseAll closes the process's descriptors, of files that another process holds too.
func (p *Process) CloseAll() {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	clear(p.files)
}

// Exit ends the process, and with it the QPs of the files that no other holds.
func (p *Process) Exit() {
	m := p.m
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.processes, p.pid)
	m.check(os.RemoveAll(m.ProcPath(strconv.Itoa(p.pid))))
	for _, f := range p.files {
		held := false
		for _, other := range m.processes {
			held = held || slices.Contains(slices.Collect(maps.Values(other.files)), f)
		}
		for _, qp := range slices.Clone(f.qps) {
			if !held {
				qp.destroy()
			} else if qp.Thread == p.pid {
				qp.Thread = 0
			}
		}
	}
}

// Create makes a QP with the lowest free handle. Unless given, it has the lowest free number, is in RTS,
// and is made by the file's process.
func (f *File) Create(like kernel.QP) *QP {
	f.m.mu.Lock()
	defer f.m.mu.Unlock()
	qp := &QP{QP: like, m: f.m, card: f.card, file: f}
	qp.Port = 1
	qp.PD = f.pd
	if qp.State == "" {
		qp.State = rdma.RTS
	}
	if qp.Thread == 0 && f.maker != nil {
		qp.Thread = f.maker.pid
	}
	if qp.QPN == 0 {
		qp.QPN = 2 // 0 and 1 are for management QPs
		for f.card.qps[qp.QPN] != nil {
			qp.QPN++
		}
	}
	for f.find(qp.handle) != nil {
		qp.handle++
	}

	f.card.qps[qp.QPN] = qp
	f.qps = append(f.qps, qp)
	if qp.State != rdma.Reset {
		qp.note(kernel.Verb{})
	}
	qp.publish()
	return qp
}

func (f *File) find(handle uint32) *QP {
	for _, qp := range f.qps {
		if qp.handle == handle {
			return qp
		}
	}
	return nil
}

// note records an owner's verb as the guard would. Unless it says when it began, that was long ago.
func (q *QP) note(verb kernel.Verb) {
	if q.m.holds[hold{q.file, q.handle}] {
		q.m.t.Errorf("the owner of QP %d would have waited, as the agent holds it", q.QPN)
	}
	q.m.lastID++
	verb.Stamp.At = uint64(q.m.lastID)
	q.file.verbs[q.handle] = verb
}

// Change alters the QP as its traffic or its hardware would.
func (q *QP) Change(change func(*kernel.QP)) {
	q.m.mu.Lock()
	defer q.m.mu.Unlock()
	change(&q.QP)
	q.publish()
}

// FailQueries makes the driver fail every query of the QP, or with nil answer again.
func (q *QP) FailQueries(err error) {
	q.m.mu.Lock()
	defer q.m.mu.Unlock()
	q.queryErr = err
}

// Enter is the owner's modify to a state, made just now.
func (q *QP) Enter(state rdma.QPState) {
	q.Change(func(*kernel.QP) {
		q.note(kernel.Verb{Began: time.Now()})
		q.State = state
	})
}

// Reconnect takes the QP through RESET and back to its peer. bnxt_re goes on showing the limit that this frees.
func (q *QP) Reconnect() {
	q.m.mu.Lock()
	defer q.m.mu.Unlock()
	q.note(kernel.Verb{})
	q.limit = rdma.Limit{}
}

// SetOwnLimit gives the QP a rate as its application would.
func (q *QP) SetOwnLimit(kbps uint32) {
	q.Change(func(*kernel.QP) {
		q.note(kernel.Verb{})
		q.limit = rdma.Limit{RateKbps: kbps}
	})
}

// BeginDestroy is a destroy that has passed the guard, and has yet to reach the QP.
func (q *QP) BeginDestroy() {
	q.m.mu.Lock()
	defer q.m.mu.Unlock()
	q.note(kernel.Verb{Began: time.Now(), Destroy: true})
}

// Limit returns the limit that the QP has.
func (q *QP) Limit() rdma.Limit {
	q.m.mu.Lock()
	defer q.m.mu.Unlock()
	return q.limit
}

// Destroy frees the QP's number and handle.
func (q *QP) Destroy() {
	q.BeginDestroy()
	q.m.mu.Lock()
	defer q.m.mu.Unlock()
	q.destroy()
}

func (q *QP) destroy() {
	delete(q.card.qps, q.QPN)
	q.file.qps = slices.DeleteFunc(q.file.qps, func(other *QP) bool { return other == q })
	q.m.check(os.RemoveAll(q.debugfsPath()))
}

func (c *Card) isBroadcom() bool { return c.Module == "bnxt_en" }

func (q *QP) debugfsPath() string {
	return filepath.Join(q.m.Sysfs, "kernel/debug/bnxt_re", q.card.PCIAddress, "QPs", fmt.Sprintf("%#x", q.QPN))
}

// publish writes bnxt_re's file on the QP.
func (q *QP) publish() {
	if q.card.isBroadcom() {
		q.m.Write(q.debugfsPath(), fmt.Sprintf("QPN\t\t: %d\ntransport\t: %s\nstate\t\t: %s\nmtu\t\t: 4096\ntimeout\t\t: 14\nremote QPN\t: %d\n"+
			"shaper allocated : %d\nrate limit\t: %d kbps", q.QPN, q.Type, q.State, q.Peer, min(q.limit.RateKbps, 1), int32(q.limit.RateKbps)))
	}
}

// setLimit is the driver's side of the rate-only call.
func (q *QP) setLimit(limit rdma.Limit) error {
	card := q.card
	shapers := 0
	entries := map[rdma.Limit]bool{}
	for _, other := range card.qps {
		if other.limit.RateKbps != 0 {
			shapers++
			entries[other.limit] = true
		}
	}
	inRange := limit.RateKbps >= card.MinKbps && limit.RateKbps <= card.MaxKbps
	switch {
	case !slices.Contains(card.PacedTypes, q.Type):
		return syscall.EOPNOTSUPP
	case card.isBroadcom() && !inRange:
		q.m.t.Errorf("%d kbps reached bnxt_re's firmware, and nobody knows what that does", limit.RateKbps)
	case card.isBroadcom() && q.limit.RateKbps == 0 && shapers >= card.slots: // a success, with no shaper
	case card.isBroadcom():
		q.limit = limit
	case limit.RateKbps != 0 && !inRange:
		return syscall.EINVAL
	case limit.RateKbps != 0 && !entries[limit] && len(entries) >= card.slots:
		return syscall.ENOSPC
	default:
		q.limit = limit
	}
	q.publish()
	return nil
}
