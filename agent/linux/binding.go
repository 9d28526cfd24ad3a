package linux

import (
	"errors"
	"fmt"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/owner"
	"qpacer/agent/linux/qptable"
)

// bind finds the handles of as many of a process's QPs as it can. The caller has reserved the process.
func (d *Device) bind(p *qptable.Process) error {
	verbs, descriptors, err := d.descriptors(p)
	if err != nil {
		return err
	}
	descriptors = verbs.Distinct(nil, descriptors)
	d.checkStamps(verbs, p)
	d.update(func(t *qptable.Table) { t.Reopen(p, descriptors) })

	handles, err := d.handlesOfProcess(verbs, p, descriptors)
	if err != nil {
		return err
	}
	matching := ask(d, func(t *qptable.Table) *qptable.Matching { return t.PlanMatching(p, handles) })
	found, err := d.runMatching(verbs, matching)
	if err != nil {
		return err
	}
	d.update(func(t *qptable.Table) { t.Bind(p, found) })
	return nil
}

// handlesOfProcess lists every handle in a process's files.
func (d *Device) handlesOfProcess(verbs kernel.Verbs, p *qptable.Process, descriptors []kernel.Descriptor) ([]qptable.Handle, error) {
	var handles []qptable.Handle
	for _, descriptor := range descriptors {
		err := borrow(verbs, descriptor, func(c kernel.Context) error {
			if !d.host.config.Owners.Runs(owner.Process(p.ProcessID)) { // another process has its PID now
				return qptable.NoHolder
			}
			inFile, err := handlesInFile(c, descriptor)
			if err != nil {
				return core.Unreachable(fmt.Sprintf("the kernel does not list its process's QP handles: %v", err))
			}
			handles = append(handles, inFile...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return handles, nil
}

func handlesInFile(c kernel.Context, descriptor kernel.Descriptor) ([]qptable.Handle, error) {
	numbers, err := c.Handles()
	handles := make([]qptable.Handle, len(numbers))
	for i, number := range numbers {
		handles[i] = qptable.Handle{Descriptor: descriptor, Number: number}
	}
	return handles, err
}

// checkStamps finds out which of a process's bindings the process has outdated. That costs no firmware command.
func (d *Device) checkStamps(verbs kernel.Verbs, p *qptable.Process) {
	files := ask(d, func(t *qptable.Table) map[kernel.Descriptor]qptable.FileBindings { return t.Bindings(p) })
	for descriptor, bindings := range files {
		stamps, err := readStamps(verbs, descriptor, bindings)
		if err != nil && d.hasNoFiles(p) {
			// The QPs are on their way out, unless adoptOrphans finds that another process has them.
			d.update(func(t *qptable.Table) { t.RecordUnreachable(p, qptable.NoHolder) })
			return
		}
		d.update(func(t *qptable.Table) { t.RecordStamps(bindings, stamps) })
	}
}

// readStamps leaves out the handles whose stamps cannot be read.
func readStamps(verbs kernel.Verbs, descriptor kernel.Descriptor, bindings qptable.FileBindings) (map[qptable.Handle]kernel.Stamp, error) {
	stamps := make(map[qptable.Handle]kernel.Stamp, len(bindings))
	err := borrow(verbs, descriptor, func(c kernel.Context) error {
		for h := range bindings {
			last, err := c.LastVerb(h.Number)
			if err == nil {
				stamps[h] = last.Stamp
			}
		}
		return nil
	})
	return stamps, err
}

func (d *Device) hasNoFiles(p *qptable.Process) bool {
	_, _, err := d.descriptors(p)
	return errors.Is(err, qptable.NoHolder)
}

// reviewBindings does the upkeep of bindings that the table asks for after a listing.
func (d *Device) reviewBindings() {
	review := ask(d, (*qptable.Table).Review)
	for _, p := range review.Recheck {
		verbs, err := d.verbs()
		if err == nil {
			d.checkStamps(verbs, p)
		}
	}
	for _, p := range review.Rematch {
		reserved := d.tryReserve(p)
		if reserved {
			_ = d.bind(p) // the QPs that stay unmatched say so
			d.release(p)
		}
	}
}
