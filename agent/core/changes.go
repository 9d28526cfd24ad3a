package core

// changes records what events have changed on a device: for reports and saves by revisions, and for Decide as work that is due.
type changes struct {
	// revision grows with each change to what is reported or saved.
	revision uint64
	// rosterRevision grows with those of the changes that the roster shows.
	rosterRevision uint64
	due            dueWork
	// stale are the QPs that may lack their goal. While dueAllQPs is due, any other may too.
	stale []*qp
}

// dueWork is a set of the jobs that the next Decide has to do for a device.
type dueWork uint8

const (
	// dueAllQPs compares every QP with its goal, and not only the stale QPs.
	dueAllQPs dueWork = 1 << iota
	// dueSharing shares the budgets again, as a QP has joined or left one, or can use less or more of it.
	dueSharing
	// dueAdmission looks at whether tenants' limits have room, as a QP has come or gone, or has gained or lost a slot.
	dueAdmission
	// dueMark reads the byte counts, as a budget's QP has had its limit changed, or any QP its policies.
	dueMark
	// dueListing lists the QPs, as a command has not found its QP.
	dueListing
)

func (w *dueWork) add(jobs dueWork)     { *w |= jobs }
func (w *dueWork) has(job dueWork) bool { return *w&job != 0 }
func (w *dueWork) remove(job dueWork)   { *w &^= job }

// markStale has the next Decide compare a QP with its goal.
func (c *changes) markStale(q *qp) {
	if !c.due.has(dueAllQPs) && !q.stale {
		q.stale = true
		c.stale = append(c.stale, q)
	}
}

// takeStale returns those of all the device's QPs that may lack their goal, and forgets that they may.
func (c *changes) takeStale(all qpList) []*qp {
	qps := c.stale
	c.stale = nil
	for _, q := range qps {
		q.stale = false
	}
	if c.due.has(dueAllQPs) {
		c.due.remove(dueAllQPs)
		return all
	}
	return qps
}

// update sets a field that reports show.
func update[T comparable](c *changes, field *T, value T) {
	if *field != value {
		*field = value
		c.revision++
	}
}
