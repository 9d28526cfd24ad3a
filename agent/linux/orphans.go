package linux

import (
	"os"
	"slices"
	"time"

	"qpacer/agent/linux/kernel"
)

// isOrphan reports whether no process is known to hold a QP. The caller holds Device.mu.
func (q *qp) isOrphan() bool { return q.process == nil || q.process.unreachable == noHolder }

// adoptOrphans finds who holds the QPs of a process that has forked and exited, as a daemon does.
func (d *Device) adoptOrphans(changed bool) {
	var orphans []*qp
	owned := map[int][]*qp{} // by PID
	d.mu.Lock()
	for _, q := range d.qps {
		switch {
		case q.Module != "":
		case q.isOrphan():
			orphans = append(orphans, q)
		default:
			owned[q.process.PID] = append(owned[q.process.PID], q)
		}
	}
	due := changed || time.Since(d.searchedAt) >= rereadOwner
	d.mu.Unlock()
	if len(orphans) == 0 || !due || !d.paces() {
		return
	}
	verbs, err := d.verbs()
	if err != nil {
		return
	}
	handles, beside := d.strayHandles(verbs, owned)
	if len(handles) > 0 { // somebody may be changing them unwatched
		d.mu.Lock()
		for _, q := range orphans {
			q.binding.dissolve()
		}
		d.mu.Unlock()
	}
	pairs, _ := d.pair(verbs, append(orphans, beside...), handles) // the next search tries again
	heirs := map[int]*process{}
	for _, pair := range pairs {
		pid := pair.handles[0].PID
		if slices.ContainsFunc(pair.handles, func(h handle) bool { return h.PID != pid }) {
			continue
		}
		if heirs[pid] == nil {
			heirs[pid] = d.readProcess(pid)
		}
		d.mu.Lock()
		for _, q := range pair.qps {
			if heirs[pid] != nil && q.isOrphan() {
				q.process = heirs[pid]
			}
		}
		d.mu.Unlock()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.searchedAt = time.Now()
}

// strayHandles returns those of the processes that have more of them than QPs, and the QPs that they do have.
func (d *Device) strayHandles(verbs kernel.Verbs, owned map[int][]*qp) (handles []handle, beside []*qp) {
	var explained, others []kernel.Descriptor
	pids, _ := d.host.config.Owners.PIDs()
	for _, pid := range pids {
		descriptors, _ := verbs.Descriptors(pid) // processes come and go
		switch descriptors = verbs.Distinct(nil, descriptors); {
		case len(descriptors) == 0 || pid == os.Getpid(): // the agent may have one on loan
		case len(handlesOf(verbs, descriptors)) <= len(owned[pid]):
			explained = append(explained, descriptors...)
		case d.host.guards(func() bool { return d.host.hasOldVerbs(pid) }) == nil:
			others = append(others, descriptors...)
		}
	}
	others = verbs.Distinct(explained, others)
	for i, descriptor := range others {
		if i == 0 || descriptor.PID != others[i-1].PID {
			beside = append(beside, owned[descriptor.PID]...)
		}
	}
	return handlesOf(verbs, others), beside
}

// handlesOf leaves out the files that cannot be borrowed.
func handlesOf(verbs kernel.Verbs, descriptors []kernel.Descriptor) (handles []handle) {
	for _, descriptor := range descriptors {
		_ = verbs.Borrow(descriptor, func(c kernel.Context) error {
			numbers, err := c.Handles()
			for _, number := range numbers {
				handles = append(handles, handle{descriptor, number})
			}
			return err
		})
	}
	return handles
}
