package core

import (
	"math"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// Key names a QP of a device. Its number alone does not, as devices use numbers again.
type Key struct {
	QPN uint32
	// Birth differs between any two QPs that have had one number. It stays when a QP passes to a forked child.
	Birth uint64
}

// qp is what the agent knows of one QP. A simulated fleet has a million, so it is kept small.
type qp struct {
	qpn uint32
	// readBack is the rate that the driver's read-back showed when the agent last knew why: 0 for no shaper, or unknownReadBack.
	readBack uint32
	birth    uint64
	// member is there while the QP draws on a budget. It is near qpn in memory, as a glimpse reads only those two.
	member   *member
	identity *identity
	peer     *rdma.Peer
	condition
	meter meter
	tally tally
	// represents is how many more QPs this one stands for. Only a forecast has any.
	represents uint32
	// pid is its identity's, which is not at hand where each QP has one of its own.
	pid  uint32
	call call
	// skipped is set once the QP has been passed over because of a call, so that it is looked at afterwards.
	skipped bool
	// stale is set while it is among its device's stale QPs.
	stale bool
	// failed is set from a command that the device answered with an error until one succeeds.
	failed bool
	// tenantRefusal is why the device refused a limit in which the QP's tenant had a say.
	tenantRefusal refusal
}

// unknownReadBack says that the read-back may show a limit that the agent sent.
const unknownReadBack = math.MaxUint32

// call says who is changing a QP now. The agent and the owner take turns, so that the order of their calls is known.
type call uint8

const (
	noCall call = iota
	agentsCall
	ownersCall
	// crossedCall is either of those, after something else has changed the limit meanwhile. Its answer confirms nothing.
	crossedCall
)

// identity is what many QPs of a host have in common. It is never changed, so they can share one.
type identity struct {
	rdma.Class
	rdma.Owner
}

// condition is all that a QP's status follows from. QPs in equal conditions are reported as one group.
type condition struct {
	resolution *rules.Resolution
	state      rdma.QPState
	holding
	// allotment is what the QP gets of its budgets.
	allotment budget.Allotment
	place     place
	// tableFull is set where the goal was not sent, for want of a rate-table entry.
	tableFull bool
	// readable is set where the driver shows the QP's shaper.
	readable bool
	// hung is set from a batch that stalled until one of the QP's commands succeeds.
	hung bool
	flow flow
}

func (q *qp) key() Key          { return Key{q.qpn, q.birth} }
func (q *qp) owner() rdma.Owner { return q.identity.Owner }
func (q *qp) count() int        { return 1 + int(q.represents) }

// shaper returns what the QP's budgets are divided for, or nil if it has none yet.
func (q *qp) shaper() *shaper {
	if q.member == nil {
		return nil
	}
	return q.member.shaper
}

// awaitsRoom reports whether the QP's share is more than it has, and others are being lowered to make room.
func (q *qp) awaitsRoom() bool {
	s := q.shaper()
	return s != nil && s.waits
}

// interfere makes a change to the limit that was not the agent's doing. A call that is under way may land before or after it.
func (q *qp) interfere(change func()) {
	highest := q.highest
	change()
	if q.call != noCall {
		q.call = crossedCall
		q.doubt(highest)
	}
}

func (c *condition) traits() *rules.Traits { return c.resolution.Traits }

// slot is the limit by which the QP takes up a shaper or a rate-table entry. It is zero if it takes none.
func (c *condition) slot() rdma.Limit {
	switch c.traits().Slots {
	case rules.Shapers:
		return c.inForce()
	case rules.TableEntries:
		return c.Limit // a reset takes it from the hardware, and leaves it in the driver's table
	default:
		return rdma.Limit{}
	}
}

// goal is the setting that the QP should have.
func (c *condition) goal() rules.Setting {
	goal := c.resolution.Goal(c.Holding, c.allotment)
	if c.isWiped() && goal.Policy == "" && !c.managed() {
		return rules.Setting{} // the reset lifted it, and no policy wants it back
	}
	return goal
}

// managed reports whether some policy's limit is meant to hold on the QP.
func (c *condition) managed() bool {
	carried, _ := c.resolution.Carried(c.allotment)
	return carried != nil
}

// settable reports whether a command could change the QP's limit now.
func (c *condition) settable() bool {
	return c.traits().Settable(c.state) && !c.resolution.Unreachable
}
