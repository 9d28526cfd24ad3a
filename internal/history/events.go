package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"qpacer/policy"
	"qpacer/wire"
)

// Topic is what a run of events is about: a policy's state, or one finding of one host or device.
type Topic struct {
	Policy, Host, Device string
	Finding              wire.FindingCode
}

// Sighting is how a topic stands now. A finding that is not raised, or a policy that is gone, has none.
type Sighting struct {
	Topic
	// State is the policy's, or Raised.
	State  string
	Detail string
	// Revision is the policy's, and Tenant the one that may see its events, if any.
	Revision int64
	Tenant   string
	// Undecided is set where the state may be a server's doing, as while hosts look for another after its restart.
	Undecided bool
}

// Raised is the State of a finding.
const Raised = "raised"

// Memo is what is remembered of a topic between two looks.
type Memo struct {
	Topic
	// Told is the state that the last event gave, and Seen the state when Note last ran. Either is "" for none.
	Told, Seen string
	// Since is when Seen began.
	Since    Millis
	Revision int64
	// Events counts the events since the topic was last quiet, and Untold the changes since the last event.
	Events, Untold int32
}

// Event is an event to store, with the tenant that may see it, if any.
type Event struct {
	wire.Event
	Tenant string
}

// A topic flaps once it has had FlapEvents events with no quiet hour between them. A change for the worse still
// gets its event at once, so that the events never call a topic well while it is not. Any other change must first
// last for flapPatience, and its event then says how many changes it stands for.
const (
	FlapEvents   = 6
	flapPatience = 10 * minute
	quietAfter   = hour
	// Every change of a policy passes through converging, which is news only if it lasts.
	convergingPatience = 10 * second
	// undecidedPause is how soon an undecided topic is looked at again.
	undecidedPause = second
	// MaxTopicsPerHost bounds the findings of one host that are followed at a time, cleared ones included.
	MaxTopicsPerHost = 100
)

func isBad(state string) bool { return state == Raised || state == string(policy.StateDegraded) }

// Notes are the results of one look.
type Notes struct {
	Events []Event
	// Changed are the memos to store, and Forgotten those to delete.
	Changed, Forgotten []Memo
	// Again is when to look again though nothing has changed, or 0 for never.
	Again Millis
}

// Note compares what is seen now with what is remembered. Where a host has more than MaxTopicsPerHost
// findings, it follows the first of them.
func Note(memos []Memo, sightings []Sighting, now Millis) (notes Notes) {
	seen := make(map[Topic]Sighting, len(sightings))
	for _, sighting := range sightings {
		seen[sighting.Topic] = sighting
	}

	topics := map[string]int{} // how many are followed, by host
	for _, memo := range memos {
		topics[memo.Host]++
		notes.follow(memo, seen[memo.Topic], now)
		delete(seen, memo.Topic)
	}

	for _, sighting := range sightings {
		_, isNew := seen[sighting.Topic]
		hasRoom := sighting.Host == "" || topics[sighting.Host] < MaxTopicsPerHost
		if isNew && hasRoom {
			topics[sighting.Host]++
			notes.follow(Memo{Topic: sighting.Topic}, sighting, now)
			delete(seen, sighting.Topic)
		}
	}
	slices.SortStableFunc(notes.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return notes
}

func (n *Notes) lookAgain(at Millis) { n.Again = min(cmp.Or(n.Again, at), at) }

// follow brings one topic's memo up to date, and adds an event if one is due.
func (n *Notes) follow(before Memo, sighting Sighting, now Millis) {
	if sighting.Undecided {
		n.lookAgain(now + undecidedPause)
		return
	}
	if before.Policy != "" && sighting.State == "" {
		n.Forgotten = append(n.Forgotten, before) // the policy is gone, and the audit log has its end
		return
	}

	m := before
	m.see(sighting, now)
	n.tell(&m, sighting, now)

	// A cleared finding is remembered for a while, in case it flaps.
	cleared := m.Seen == "" && m.Told == ""
	if cleared {
		if now >= m.Since+quietAfter {
			n.Forgotten = append(n.Forgotten, m)
			return
		}
		n.lookAgain(m.Since + quietAfter)
	}
	if m != before {
		n.Changed = append(n.Changed, m)
	}
}

// see takes in how the topic stands now.
func (m *Memo) see(sighting Sighting, now Millis) {
	if m.Revision != sighting.Revision {
		// Whoever changes a policy wants to know what came of it, so a new revision starts afresh.
		*m = Memo{Topic: m.Topic, Revision: sighting.Revision}
	}
	m.Since = min(m.Since, now) // the clock may have stepped back

	allTold := m.Seen == m.Told && m.Untold == 0
	if allTold && now >= m.Since+quietAfter {
		m.Events = 0
	}
	if m.Seen != sighting.State {
		m.Seen = sighting.State
		m.Since = now
		m.Untold++
	}
}

// tell adds an event for a memo if one is due, or notes when one may be.
func (n *Notes) tell(m *Memo, sighting Sighting, now Millis) {
	asTold := m.Seen == m.Told
	stillFlapping := m.Events >= FlapEvents && m.Untold > 0
	due := m.Since + m.patience()
	switch {
	case asTold && !stillFlapping:
		m.Untold = 0
	case now < due:
		n.lookAgain(due)
	case asTold:
		m.Untold = 0 // it has come to rest where the events left it
	default:
		n.Events = append(n.Events, m.event(sighting))
		m.Told = m.Seen
		m.Events = min(m.Events+1, FlapEvents)
		m.Untold = 0
	}
}

// patience is how long the state Seen must last before it gets an event.
func (m *Memo) patience() Millis {
	turnedBad := isBad(m.Seen) && !isBad(m.Told)
	switch {
	case m.Events >= FlapEvents && !turnedBad:
		return flapPatience
	case m.Seen == string(policy.StateConverging):
		return convergingPatience
	}
	return 0
}

// event words the change to the state Seen.
func (m *Memo) event(sighting Sighting) Event {
	e := wire.Event{Time: m.Since.Time(), Host: m.Host, Device: m.Device, Policy: m.Policy, Code: string(m.Finding)}
	switch {
	case m.Policy != "":
		e.Kind = wire.PolicyStateChanged
		e.Code = m.Seen
		e.Detail = m.Seen + ": " + sighting.Detail
	case m.Seen == Raised:
		e.Kind = wire.FindingRaised
		e.Detail = e.Code + ": " + sighting.Detail
	default:
		e.Kind = wire.FindingCleared
		e.Detail = e.Code + ": cleared"
	}

	switch sentence := strings.TrimSuffix(e.Detail, "."); {
	case m.Events >= FlapEvents && m.Untold > 1:
		e.Detail = fmt.Sprintf("%s. It was flapping, and changed %d times since its last event.", sentence, m.Untold)
	case m.Events >= FlapEvents-2 && isBad(m.Seen): // one of the last events before changes are held back
		e.Detail = sentence + ". It is flapping, so not every change will get an event."
	}
	return Event{e, sighting.Tenant}
}
