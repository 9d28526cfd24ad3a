package linux

import (
	"os"
	"slices"

	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/qptable"
)

// adoptOrphans finds who holds the QPs of a process that has forked and exited, as a daemon does.
func (d *Device) adoptOrphans(listing *qptable.Listing) {
	if !d.enforces() {
		return
	}
	search := ask(d, func(t *qptable.Table) *qptable.Search { return t.PlanSearch(listing) })
	if search == nil {
		return
	}
	verbs, err := d.verbs()
	if err != nil {
		return
	}

	files := d.unexplainedFiles(verbs, search)
	pids := pidsOf(files)
	handles := handlesOf(verbs, files)
	matching := ask(d, func(t *qptable.Table) *qptable.Matching { return t.PlanAdoption(search, pids, handles) })
	found, _ := d.runMatching(verbs, matching) // the next search tries again

	held := map[*qptable.Process][]*qptable.QP{}
	for pid, qps := range qptable.Holders(found) {
		holder := d.readProcess(pid)
		if holder != nil {
			held[holder] = append(held[holder], qps...)
		}
	}
	d.update(func(t *qptable.Table) { t.EndSearch(held) })
}

// unexplainedFiles returns the files of the processes that have more handles than known QPs, process by process.
func (d *Device) unexplainedFiles(verbs kernel.Verbs, search *qptable.Search) []kernel.Descriptor {
	var explained, unexplained []kernel.Descriptor
	pids, _ := d.host.config.Owners.PIDs()
	for _, pid := range pids {
		descriptors, _ := verbs.Descriptors(pid) // processes come and go
		descriptors = verbs.Distinct(nil, descriptors)
		if len(descriptors) == 0 || pid == os.Getpid() { // the agent may have a file on loan
			continue
		}

		handles := handlesOf(verbs, descriptors)
		if len(handles) <= len(search.Owned[pid]) {
			explained = append(explained, descriptors...)
			continue
		}
		unguarded := d.host.checkGuarded(func() bool { return d.host.hasOldVerbs(pid) })
		if unguarded == nil {
			unexplained = append(unexplained, descriptors...)
		}
	}
	// A child has its parent's files, and the parent's QPs explain those.
	return verbs.Distinct(explained, unexplained)
}

// pidsOf takes files that come process by process, and returns each PID once.
func pidsOf(files []kernel.Descriptor) (pids []int) {
	for _, file := range files {
		pids = append(pids, file.PID)
	}
	return slices.Compact(pids)
}

// handlesOf leaves out the files that cannot be borrowed.
func handlesOf(verbs kernel.Verbs, descriptors []kernel.Descriptor) (handles []qptable.Handle) {
	for _, descriptor := range descriptors {
		_ = verbs.Borrow(descriptor, func(c kernel.Context) error {
			inFile, err := handlesInFile(c, descriptor)
			handles = append(handles, inFile...)
			return err
		})
	}
	return handles
}
