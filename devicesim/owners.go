package devicesim

import (
	"cmp"
	"hash/crc32"

	"qpacer/devicesim/hw"
	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// A simulated process is known by its comm, and owns the QPs of a device that have that comm. No fault can name the
// owner of a QP that has no comm.

// PIDOf gives a process a number that follows from its name.
func PIDOf(comm string) uint32 { return 1000 + crc32.ChecksumIEEE([]byte(comm))%1_000_000 }

// ownedBy lists a process's QPs, and fails if it has none.
func (d *Device) ownedBy(comm string) (qps []*qp, err error) {
	for _, q := range d.qps.all {
		if q.PID != 0 && q.Comm == comm {
			qps = append(qps, q)
		}
	}
	if qps == nil {
		return nil, field.Errorf("comm", "no process called %.80q has a QP on %s: give the comm of one that does", comm, d)
	}
	return qps, nil
}

// Stop makes a process send nothing until ClearFaults.
func (d *Device) Stop(comm string) error {
	s := d.lock()
	defer s.mu.Unlock()
	if _, err := d.ownedBy(comm); err != nil {
		return err
	}
	if d.stopped[comm] != nil {
		return nil
	}

	d.catchUp(s)
	if d.stopped == nil {
		d.stopped = map[string]chan struct{}{}
	}
	d.stopped[comm] = make(chan struct{})
	s.setPaces()
	return nil
}

// Stopped returns a channel that is closed when a process goes on or dies, or nil if it is running.
func (d *Device) Stopped(comm string) <-chan struct{} {
	defer d.lock().mu.Unlock()
	return d.stopped[comm]
}

func (d *Device) resume(comm string) {
	if stopped := d.stopped[comm]; stopped != nil {
		close(stopped)
		delete(d.stopped, comm)
	}
}

// Remains is what a dead process's QP was, so that the process's successor can make one like it.
type Remains struct {
	rdma.QP
	template Template
}

// Kill ends a process, and the kernel destroys its QPs. It returns what a successor needs to make them
// again. Those QPs get labels in place of their own, unless that is "".
func (d *Device) Kill(comm string, labels rdma.LabelSet) ([]Remains, error) {
	s := d.lock()
	defer s.mu.Unlock()
	qps, err := d.ownedBy(comm)
	d.catchUp(s)
	d.resume(comm) // also if it has no QPs left

	var remains []Remains
	// QPs that shared their attributes share the new ones too, so that they go on stepping together.
	successors := map[*hw.Attributes]*hw.Attributes{}
	for _, q := range qps {
		if err := d.driver.Destroy(&q.QP); err != nil {
			continue
		}
		if successors[q.Attributes] == nil {
			successor := *q.Attributes
			successor.PID++
			successor.Labels = cmp.Or(labels, successor.Labels)
			successors[q.Attributes] = &successor
		}
		template := Template{attributes: successors[q.Attributes], traffic: q.traffic}
		remains = append(remains, Remains{QP: q.describe(), template: template})
		d.forget(s, q)
	}
	s.setPaces()
	return remains, err
}

// Recreate makes a QP in RESET like a dead process's, for its successor, with the same number if that is still free.
func (d *Device) Recreate(old Remains) (rdma.QP, error) {
	return d.create(&old.template, old.QPN)
}
