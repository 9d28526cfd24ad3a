package hostlink

import (
	"slices"
	"strings"
	"sync"

	"qpacer/internal/stream"
	"qpacer/store"
)

// mayHold keeps the stored list of the policies that one stream's host may hold: those that it last
// reported, and those sent since it last caught up. A name is stored before its policy is sent, so the
// host counts in that policy's status even if its answer is lost.
//
// Its methods call save with the new list, or with nil if that is unchanged. They hold the lock while
// a list is stored, which keeps the lists in order.
type mayHold struct {
	mu       sync.Mutex
	reported *stream.List
	// sent has the names in all pushes since the host last caught up, which it has once it reports lastPushed.
	sent []string
	// lastPushed is the digest of the last push.
	lastPushed string
	// stored is nil until the stream's first report.
	stored *store.NewList
}

// sending takes in a push that is about to be sent. It stores nothing unless the list grows.
func (m *mayHold) sending(push *stream.Push, save func(*store.NewList) error) (grew bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent = slices.Grow(m.sent, len(push.Policies))
	for i := range push.Policies {
		m.sent = append(m.sent, push.Policies[i].Name)
	}
	slices.Sort(m.sent)
	m.sent = slices.Compact(m.sent)
	m.lastPushed = push.Digest

	isNew := func(name string) bool { return !m.stored.Has(name) }
	if !slices.ContainsFunc(m.sent, isNew) {
		return false, nil
	}
	return true, save(m.revise())
}

// reporting takes in a report that is about to be stored.
func (m *mayHold) reporting(report *stream.Report, save func(*store.NewList) error) error {
	m.mu.Lock()
	m.reported = report.Holding.Policies
	if report.Follows() == m.lastPushed {
		m.sent = nil
	}

	// A report that leaves the list as it is must not hold up a push while it is being stored.
	list := m.revise()
	if list == nil {
		m.mu.Unlock()
		return save(nil)
	}
	defer m.mu.Unlock()
	return save(list)
}

// names lists all that the host may hold.
func (m *mayHold) names() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stored.Entries()
}

// revise brings the stored list up to date, and returns it, or nil if it has not changed. The caller holds the lock.
func (m *mayHold) revise() *store.NewList {
	list := m.reported.With(stream.ListChange{Added: strings.Join(m.sent, ",")})
	if m.stored != nil && list == m.stored.List {
		return nil
	}
	m.stored = &store.NewList{List: list}
	return m.stored
}
