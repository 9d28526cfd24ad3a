package qptable

import (
	"cmp"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

// rereadProcess is how long what is known of a process is kept, as it can be renamed or moved to another cgroup.
const rereadProcess = 5 * time.Second

// ProcessID names one run of a program: a PID is used again, but not with the same start.
type ProcessID struct {
	PID   int
	Start uint64
}

// Process is a process that has QPs on the device.
type Process struct {
	ProcessID
	// HasOldVerbs reports whether the process may send verbs by write or by a 32-bit ioctl, where the agent cannot keep
	// its own calls out of the way. It is kept here for the table's caller. The table never calls it.
	HasOldVerbs func() bool

	name   rdma.Owner
	labels rdma.LabelSet
	readAt time.Time
	// unreachable says why the agent could not get at the process's QPs at readAt, or is "". The agent gets at them
	// by borrowing a copy of the process's open uverbs file of the device.
	unreachable core.Unreachable
	// bound has the binding of each handle whose QP is known.
	bound map[Handle]*Binding
	// reserved is set while some caller matches or modifies the process's QPs.
	reserved bool
}

// ProcessReading is what has just been found out about a process.
type ProcessReading struct {
	Name        rdma.Owner
	Labels      rdma.LabelSet
	Exited      bool
	Unreachable core.Unreachable
}

// Process returns nil for a process that is not known.
func (t *Table) Process(id ProcessID) *Process { return t.processes[id] }

// RecordProcess takes in what was read of a process. It returns the table's reference, which is not p
// if another caller met the process first.
func (t *Table) RecordProcess(p *Process, reading ProcessReading) *Process {
	p = cmp.Or(t.processes[p.ProcessID], p)
	t.processes[p.ProcessID] = p
	p.readAt = t.now
	p.unreachable = reading.Unreachable

	// A process that has exited has left its cgroups, so its earlier labels are better.
	if p.labels == "" || !reading.Exited {
		p.name = reading.Name
		p.labels = reading.Labels
	}
	return p
}

// RecordExit notes that a process has gone. Its QPs keep their labels until another holder is found.
func (t *Table) RecordExit(p *Process) {
	p.readAt = t.now
	p.unreachable = NoHolder
}

// RecordUnreachable notes why a process's QPs cannot be reached. If that is news, the next listing looks for another holder.
func (t *Table) RecordUnreachable(p *Process, cause core.Unreachable) {
	if p.unreachable == cause {
		return
	}
	p.readAt = t.now
	p.unreachable = cause
	t.searchedAt = time.Time{}
	t.unreported = true
}

// Reserve gives the caller the sole right to match and modify a process's QPs, until Release. It fails if another has that right.
func (t *Table) Reserve(p *Process) bool {
	if p.reserved {
		return false
	}
	p.reserved = true
	return true
}

// Release ends what Reserve began.
func (t *Table) Release(p *Process) { p.reserved = false }

// Owners says whose some QPs are, as far as the table knows.
type Owners struct {
	ByQPN map[uint32]*Process
	// ByPD has the same processes by their QPs' protection domains.
	ByPD map[uint32]*Process
	// Unknown are the applications' QPs whose processes the caller must look up.
	Unknown []kernel.QP
}

// Owners sorts the QPs that netlink has listed into those whose process is known, and the rest. The kernel's own QPs
// have no process, and are in neither.
func (t *Table) Owners(found map[uint32]kernel.QP) Owners {
	owners := Owners{ByQPN: make(map[uint32]*Process, len(found)), ByPD: map[uint32]*Process{}}
	for qpn, listed := range found {
		q := t.qps[qpn]
		if q != nil && q.keepsProcess(listed) {
			owners.ByQPN[qpn] = q.process
			owners.ByPD[listed.PD] = q.process
		} else if !listed.IsKernels() {
			owners.Unknown = append(owners.Unknown, listed)
		}
	}
	return owners
}

// keepsProcess reports whether the process that is known for the QP still stands, given the QP's latest listing.
func (q *QP) keepsProcess(latest kernel.QP) bool {
	// Netlink names no thread once the thread that made the QP has exited.
	sameThread := latest.Thread == q.listed.Thread || latest.Thread == 0
	return q.process != nil && q.listed.PD == latest.PD && sameThread
}

func (t *Table) forgetProcessesWithoutQPs() {
	t.processes = map[ProcessID]*Process{}
	for _, q := range t.qps {
		if q.process != nil {
			t.processes[q.process.ProcessID] = q.process
		}
	}
}

func (t *Table) staleProcesses() (stale []*Process) {
	for _, p := range t.processes {
		if t.since(p.readAt) >= rereadProcess {
			stale = append(stale, p)
		}
	}
	return stale
}
