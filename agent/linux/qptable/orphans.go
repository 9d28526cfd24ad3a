package qptable

import "slices"

// isOrphan reports whether no process is known to hold an application's QP. A daemon leaves orphans when it forks and exits.
func (q *QP) isOrphan() bool { return q.process == nil || q.process.unreachable == NoHolder }

// Search is a search of all processes for the holders of orphans.
type Search struct {
	orphans []*QP
	// Owned has the applications' other QPs, by PID. A process that has more handles than these may hold orphans.
	Owned map[int][]*QP
}

// PlanSearch returns nil unless there are orphans, and a search is due after this listing.
func (t *Table) PlanSearch(l *Listing) *Search {
	if !l.changed && t.since(t.searchedAt) < rereadProcess {
		return nil
	}
	search := &Search{Owned: map[int][]*QP{}}
	for _, q := range t.qps {
		switch {
		case q.isKernels():
		case q.isOrphan():
			search.orphans = append(search.orphans, q)
		default:
			search.Owned[q.process.PID] = append(search.Owned[q.process.PID], q)
		}
	}
	if len(search.orphans) == 0 {
		return nil
	}
	return search
}

// PlanAdoption is given the processes that may hold orphans, and their handles. It returns the matching of
// those handles to the orphans, and to the QPs that the same processes are known to have.
func (t *Table) PlanAdoption(search *Search, pids []int, handles []Handle) *Matching {
	if len(handles) > 0 { // the new holder may be changing the orphans unwatched
		for _, q := range search.orphans {
			q.binding.dissolve()
		}
	}
	qps := slices.Clone(search.orphans)
	for _, pid := range pids {
		qps = append(qps, search.Owned[pid]...)
	}
	return newMatching(qps, handles)
}

// Holders sorts the QPs of some bindings by the PID that holds them. It leaves out look-alikes that are spread over several.
func Holders(found []*Binding) map[int][]*QP {
	holders := map[int][]*QP{}
	for _, b := range found {
		pid := b.Handles[0].PID
		isSpread := slices.ContainsFunc(b.Handles, func(h Handle) bool { return h.PID != pid })
		if !isSpread {
			holders[pid] = append(holders[pid], b.QPs...)
		}
	}
	return holders
}

// EndSearch gives each process the orphans among the QPs that it was found to hold.
func (t *Table) EndSearch(held map[*Process][]*QP) {
	for p, qps := range held {
		for _, q := range qps {
			if q.isOrphan() {
				q.process = p
			}
		}
	}
	t.searchedAt = t.now
}
