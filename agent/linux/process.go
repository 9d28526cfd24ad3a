package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"syscall"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/qptable"
	"qpacer/internal/inventory"
	"qpacer/rdma"
)

const forbidden core.Unreachable = "the agent may not borrow its process's file: " +
	"it needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, and no security module in the way"

// findOwners returns the process of each QP that has one, by QP number. A process that has gone keeps its QPs, and
// they keep their labels, until adoptOrphans finds who holds them now.
func (d *Device) findOwners(found map[uint32]kernel.QP) map[uint32]*qptable.Process {
	byThread := map[int]*qptable.Process{0: nil} // netlink gives 0 for a thread that has exited
	ofThread := func(thread int) *qptable.Process {
		if _, known := byThread[thread]; !known {
			byThread[thread] = d.readProcess(thread)
		}
		return byThread[thread]
	}

	owners := ask(d, func(t *qptable.Table) qptable.Owners { return t.Owners(found) })
	// Where the thread that made a QP has exited, the maker of the QP's protection domain stands in.
	ofPD := func(pd uint32) *qptable.Process {
		if _, known := owners.ByPD[pd]; !known {
			thread, _ := d.link.PDThread(pd) // fails if the domain has gone too
			owners.ByPD[pd] = ofThread(thread)
		}
		return owners.ByPD[pd]
	}

	for _, reading := range owners.Unknown {
		p := ofThread(reading.Thread)
		if p == nil {
			p = ofPD(reading.PD)
		}
		owners.ByQPN[reading.QPN] = p
	}
	return owners.ByQPN
}

// readProcess reads the process of a thread into the table. It returns nil if the thread has gone.
func (d *Device) readProcess(thread int) *qptable.Process {
	found, err := d.host.config.Owners.Read(thread)
	if err != nil {
		return nil
	}
	if found.UnknownPod != "" {
		d.host.problems.report("cannot name the pods that own QPs", errors.New("the kubelet's log folders do not have them: see --pod-logs"))
	}

	id := qptable.ProcessID(found.Process)
	p := ask(d, func(t *qptable.Table) *qptable.Process { return t.Process(id) })
	if p == nil {
		// A process's list of mappings can be long, so it is read only once, and only if needed.
		hasOldVerbs := sync.OnceValue(func() bool { return d.host.hasOldVerbs(id.PID) })
		p = &qptable.Process{ProcessID: id, HasOldVerbs: hasOldVerbs}
	}
	reading := qptable.ProcessReading{
		Name:        rdma.Owner{PID: uint32(found.PID), Comm: inventory.Printable(found.Comm)},
		Labels:      found.Labels.Set(),
		Exited:      found.Exited,
		Unreachable: d.tryBorrowing(p),
	}
	return ask(d, func(t *qptable.Table) *qptable.Process { return t.RecordProcess(p, reading) })
}

func (d *Device) rereadProcess(p *qptable.Process) {
	withSamePID := d.readProcess(p.PID)
	if withSamePID != p {
		d.update(func(t *qptable.Table) { t.RecordExit(p) })
	}
}

// tryBorrowing finds out ahead of any policy whether a process's QPs can be reached, so that plans can say so.
func (d *Device) tryBorrowing(p *qptable.Process) core.Unreachable {
	if !d.enforces() {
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
func (d *Device) descriptors(p *qptable.Process) (kernel.Verbs, []kernel.Descriptor, error) {
	verbs, err := d.verbs()
	if err != nil {
		return verbs, nil, core.Unreachable(fmt.Sprintf("the device has no uverbs file (%v): load ib_uverbs", err))
	}
	descriptors, err := verbs.Descriptors(p.PID)
	switch {
	case err != nil:
		return verbs, nil, borrowError(err)
	case len(descriptors) == 0:
		return verbs, nil, qptable.NoHolder
	}
	return verbs, descriptors, d.host.checkGuarded(p.HasOldVerbs)
}

// borrow lends a file to use, and returns use's error. An error in getting at the file goes through borrowError.
func borrow(verbs kernel.Verbs, descriptor kernel.Descriptor, use func(kernel.Context) error) error {
	var useErr error
	refusal := verbs.Borrow(descriptor, func(c kernel.Context) error {
		useErr = use(c)
		return nil
	})
	if refusal != nil {
		return borrowError(refusal)
	}
	return useErr
}

// borrowError says what an error in getting at a file means for the QPs behind the file.
func borrowError(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return forbidden
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ESRCH):
		return qptable.NoHolder
	case errors.Is(err, syscall.EBADF):
		return qptable.ErrOutdated
	}
	return err
}
