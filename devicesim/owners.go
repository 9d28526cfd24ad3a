package devicesim

import (
	"cmp"
	"hash/crc32"

	"qpacer/devicesim/hw"
	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// A process is the owner of a device's QPs that have its comm. QPs with no comm belong to one that cannot be named.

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
	if _, err := d.ownedBy(comm); err != nil || d.stopped[comm] != nil {
		return err
	}
	d.catchUp(s)
	if d.stopped == nil {
		d.stopped = map[string]chan struct{}{}
	}
	d.stopped[comm] = make(chan struct{})
	s.share()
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

// Remains is what a dead process's QP was, so that its successor can make the like.
type Remains struct {
	rdma.QP
	template Template
}

// Kill ends a process, and the kernel destroys its QPs. Labels that are not "" are for those of its successor.
func (d *Device) Kill(comm string, labels rdma.LabelSet) ([]Remains, error) {
	s := d.lock()
	defer s.mu.Unlock()
	qps, err := d.ownedBy(comm)
	d.catchUp(s)
	d.resume(comm)
	var remains []Remains
	successors := map[*hw.Attributes]*hw.Attributes{} // QPs that stepped together go on doing so
	for _, q := range qps {
		if d.driver.Destroy(&q.QP) != nil {
			continue
		}
		if successors[q.Attributes] == nil {
			successor := *q.Attributes
			successor.PID++
			successor.Labels = cmp.Or(labels, successor.Labels)
			successors[q.Attributes] = &successor
		}
		remains = append(remains, Remains{q.describe(), Template{successors[q.Attributes], q.traffic}})
		d.forget(s, q)
	}
	s.share()
	return remains, err
}

// Recreate makes a QP in RESET like a dead process's, for its successor, with the same number if that is still free.
func (d *Device) Recreate(old Remains) (rdma.QP, error) {
	return d.create(&old.template, old.QPN)
}
