package linux

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"syscall"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/owner"
	"qpacer/internal/inventory"
	"qpacer/rdma"
)

// The causes for which a QP is unreachable.
const (
	noHolder  core.Unreachable = "the process that made it has exited or closed its file, and no other was found to hold that file"
	forbidden core.Unreachable = "the agent may not borrow its process's file: it needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, and no security module in the way"
	unmatched core.Unreachable = "the kernel shows nothing that tells it from another of its process's QPs, which must not get its limit"
	astray    core.Unreachable = "it has shared a limit with a QP that looked the same, and its own cannot be set again"

	unconfirmable core.Unreachable = "its limit cannot be read back from debugfs, and without that the driver confirms none: mount debugfs, and run qpacer doctor"
)

// rereadOwner is how long what is known of a process is kept, as it can be renamed or moved to another cgroup.
const rereadOwner = 5 * time.Second

// process is one that has QPs on a device. Device.mu guards its fields.
type process struct {
	owner.Process
	name   rdma.Owner
	labels rdma.LabelSet
	readAt time.Time
	// unreachable is "" if its files could be borrowed then.
	unreachable core.Unreachable
	// hasOldVerbs reads its list of mappings at the first call, as that can be long. It needs no lock.
	hasOldVerbs func() bool
	bound       map[handle]*binding
	// busy is held while its QPs are matched or modified.
	busy sync.Mutex
}

// findOwners returns the process of each QP that has one. A process that has gone keeps its QPs, and
// they their labels, until adoptOrphans finds who holds them now.
func (d *Device) findOwners(found map[uint32]kernel.QP) map[uint32]*process {
	owners := make(map[uint32]*process, len(found))
	byThread := map[int]*process{0: nil}
	ofThread := func(thread int) *process {
		if _, known := byThread[thread]; !known {
			byThread[thread] = d.readProcess(thread)
		}
		return byThread[thread]
	}
	var unknown []kernel.QP
	byPD := map[uint32]*process{}
	d.mu.Lock()
	for qpn, reading := range found {
		if q := d.qps[qpn]; q != nil && q.process != nil && q.PD == reading.PD && (reading.Thread == q.Thread || reading.Thread == 0) {
			owners[qpn] = q.process
			byPD[reading.PD] = q.process
		} else if reading.Module == "" {
			unknown = append(unknown, reading)
		}
	}
	d.mu.Unlock()

	for _, reading := range unknown {
		p := ofThread(reading.Thread)
		// The thread that made a QP may exit, and then netlink names nobody.
		if _, known := byPD[reading.PD]; p == nil && !known {
			thread, _ := d.link.PDThread(reading.PD) // fails if that has gone too
			byPD[reading.PD] = ofThread(thread)
		}
		if p == nil {
			p = byPD[reading.PD]
		}
		owners[reading.QPN] = p
	}
	return owners
}

// readProcess returns the process of a thread, or nil if it has gone.
func (d *Device) readProcess(thread int) *process {
	found, err := d.host.config.Owners.Read(thread)
	if err != nil {
		return nil
	}
	if found.UnknownPod != "" {
		d.host.problems.report("cannot name the pods that own QPs", errors.New("the kubelet's log folders do not have them: see --pod-logs"))
	}
	d.mu.Lock()
	p := d.processes[found.Process]
	d.mu.Unlock()
	if p == nil {
		p = &process{Process: found.Process, bound: map[handle]*binding{}}
		p.hasOldVerbs = sync.OnceValue(func() bool { return d.host.hasOldVerbs(found.PID) })
	}
	unreachable := d.tryBorrowing(p)

	d.mu.Lock()
	defer d.mu.Unlock()
	p = cmp.Or(d.processes[found.Process], p) // another goroutine may have met it meanwhile
	d.processes[found.Process] = p
	p.readAt = time.Now()
	p.unreachable = unreachable
	if p.labels == "" || !found.Exited { // one that has exited has left its cgroups
		p.name = rdma.Owner{PID: uint32(found.PID), Comm: inventory.Printable(found.Comm)}
		p.labels = found.Labels.Set()
	}
	return p
}

func (d *Device) refresh(p *process) {
	d.mu.Lock()
	due := time.Since(p.readAt) >= rereadOwner
	d.mu.Unlock()
	if due && d.readProcess(p.PID) != p {
		d.mu.Lock()
		p.readAt = time.Now()
		p.unreachable = noHolder
		d.mu.Unlock()
	}
}

// tryBorrowing finds out ahead of any policy whether a process's QPs can be reached, so that plans can say so.
func (d *Device) tryBorrowing(p *process) core.Unreachable {
	if !d.paces() {
		return ""
	}
	verbs, descriptors, err := d.descriptors(p)
	if err == nil {
		err = borrow(verbs, descriptors[0], func(kernel.Context) error { return nil })
	}
	cause, _ := errors.AsType[core.Unreachable](err)
	return cause
}

// descriptors returns at least one of a process's files of this device, or a core.Unreachable.
func (d *Device) descriptors(p *process) (kernel.Verbs, []kernel.Descriptor, error) {
	verbs, err := d.verbs()
	if err != nil {
		return verbs, nil, core.Unreachable(fmt.Sprintf("the device has no uverbs file (%v): load ib_uverbs", err))
	}
	descriptors, err := verbs.Descriptors(p.PID)
	switch {
	case err != nil:
		return verbs, nil, borrowError(err)
	case len(descriptors) == 0:
		return verbs, nil, noHolder
	}
	return verbs, descriptors, d.host.guards(p.hasOldVerbs)
}

// borrowError says what an error in getting at a file means for the QPs behind it.
func borrowError(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return forbidden
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ESRCH):
		return noHolder
	case errors.Is(err, syscall.EBADF):
		return errOutdated
	}
	return err
}

// cannotReach records why a process's QPs are unreachable. If that is news, the next listing looks for another holder.
func (d *Device) cannotReach(p *process, cause core.Unreachable) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p.unreachable != cause {
		p.readAt = time.Now()
		p.unreachable = cause
		d.searchedAt = time.Time{}
		d.unreported = true
	}
}
