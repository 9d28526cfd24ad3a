package hostlink

import (
	"slices"
	"strings"
	"sync"
	"unique"

	"qpacer/internal/stream"
)

// mayHold keeps the stored list of the policies that one stream's host may hold: those that it last
// reported, and those sent since it last caught up. A name is stored before its policy is sent, so the
// host counts in that policy's status even if its answer is lost.
//
// Its methods call store with the new list, or with nil if that is unchanged. They hold the lock while
// a list is stored, which keeps the lists in order.
type mayHold struct {
	mu       sync.Mutex
	reported nameList
	// sent has the names in all pushes since the host last caught up, which it has once it reports lastPushed.
	sent []string
	// lastPushed is the digest of the last push.
	lastPushed string
	// stored is the zero nameList until the stream's first report.
	stored nameList
}

// nameList is names in order, separated by commas. Most hosts have the same, and share one copy.
type nameList struct{ unique.Handle[string] }

func listOf(names []string) nameList { return nameList{unique.Make(strings.Join(names, ","))} }

func (l nameList) names() []string {
	if l == (nameList{}) || l.Value() == "" {
		return nil
	}
	return strings.Split(l.Value(), ",")
}

func (l nameList) lacksAny(names []string) bool {
	if len(names) == 0 {
		return false
	}
	listed := l.names()
	for _, name := range names {
		if _, found := slices.BinarySearch(listed, name); !found {
			return true
		}
	}
	return false
}

// sending takes in a push that is about to be sent. It stores nothing unless the list grows.
func (m *mayHold) sending(push *stream.Push, store func(names *string) error) (grew bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range push.Policies {
		m.sent = append(m.sent, p.Name)
	}
	slices.Sort(m.sent)
	m.sent = slices.Compact(m.sent)
	m.lastPushed = push.Digest

	if !m.stored.lacksAny(m.sent) {
		return false, nil
	}
	names := m.revise()
	return true, store(names)
}

// reporting takes in a report that is about to be stored.
func (m *mayHold) reporting(report *stream.Report, store func(names *string) error) error {
	m.mu.Lock()
	if report.Held != nil {
		m.reported = listOf(*report.Held)
	}
	if report.Follows() == m.lastPushed {
		m.sent = nil
	}

	// The stored list includes the reported one. So once they are the same, only a report of other names changes it.
	var names *string
	if m.stored != m.reported || report.Held != nil {
		names = m.revise()
	}

	// A report that leaves the list as it is must not hold up a push while it is being stored.
	if names == nil {
		m.mu.Unlock()
		return store(nil)
	}
	defer m.mu.Unlock()
	return store(names)
}

// names lists all that the host may hold.
func (m *mayHold) names() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stored.names()
}

// revise brings the stored list up to date, and returns its text, or nil if it has not changed. The caller holds the lock.
func (m *mayHold) revise() *string {
	list := m.reported
	if len(m.sent) > 0 || list == (nameList{}) {
		names := append(m.reported.names(), m.sent...)
		slices.Sort(names)
		list = listOf(slices.Compact(names))
	}
	if list == m.stored {
		return nil
	}
	m.stored = list
	return new(list.Value())
}
