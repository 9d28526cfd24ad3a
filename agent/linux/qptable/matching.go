package qptable

import (
	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

// Matching is one try at finding which of some handles belong to which of some QPs.
//
// The caller reads every QP into its span's Before, queries every handle, and reads every QP again into After. It leaves
// zero whatever has gone. A Matching belongs to that caller, and does not touch the table.
type Matching struct {
	QPs []*QP
	// Spans has an element for each of QPs.
	Spans   []Span
	Handles []Handle
	// Readings and LastVerbs have an element for each of Handles.
	Readings  []kernel.Reading
	LastVerbs []kernel.Verb

	// Unanswered counts the QPs that were left out because the driver fails their queries. As many handles may fail too.
	Unanswered int
	// Dying counts the handles that were not queried because of a destroy that may still be under way.
	Dying int
}

func newMatching(qps []*QP, handles []Handle) *Matching {
	m := &Matching{Handles: handles, Readings: make([]kernel.Reading, len(handles)), LastVerbs: make([]kernel.Verb, len(handles))}
	for _, q := range qps {
		// A QP that the driver does not answer for matches nothing, and must not keep the others from matching.
		if q.unanswered {
			m.Unanswered++
		} else {
			m.QPs = append(m.QPs, q)
		}
	}
	m.Spans = make([]Span, len(m.QPs))
	return m
}

// Bindings returns all that the readings prove. It fails with ErrOutdated if a destroy has made them untrustworthy.
func (m *Matching) Bindings() ([]*Binding, error) {
	// A QP that is still listed, and whose handle could not be queried, might be given a look-alike's handle.
	if m.Dying > 0 && m.Dying > m.unusedQPs() {
		return nil, ErrOutdated
	}

	var bindings []*Binding
	for _, pair := range match(m.Spans, m.Readings) {
		// Before RTR all QPs look alike, and none takes a limit.
		state := m.Spans[pair.qps[0]].Before.State
		if receiving(state) {
			bindings = append(bindings, m.binding(pair))
		}
	}
	return bindings, nil
}

func (m *Matching) binding(pair pairing) *Binding {
	b := &Binding{Stamps: map[Handle]kernel.Stamp{}}
	for _, i := range pair.qps {
		b.QPs = append(b.QPs, m.QPs[i])
	}
	for _, i := range pair.handles {
		handle := m.Handles[i]
		verb := m.LastVerbs[i]
		b.Handles = append(b.Handles, handle)
		b.Stamps[handle] = verb.Stamp
		if verb.Began.After(b.lastVerb) {
			b.lastVerb = verb.Began
		}
	}
	return b
}

// unusedQPs counts the QPs in RESET that no queried handle stands for. Such a QP has had no verb yet, so its handle
// still shows the destroy of the QP that had the handle before, and only seems to be dying.
func (m *Matching) unusedQPs() (unused int) {
	for _, span := range m.Spans {
		if span.Before.State == rdma.Reset && span.After.State == rdma.Reset {
			unused++
		}
	}
	for _, reading := range m.Readings {
		if reading.State == rdma.Reset {
			unused--
		}
	}
	return unused
}
