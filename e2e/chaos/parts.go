package main

import (
	"fmt"
	"sync"
)

// part is a kind of thing that breaks. The cluster has count of them, and a fault's target is an index among those.
type part struct {
	name  string
	count int
}

var (
	aServer          = part{"server", replicas}
	theDatabase      = part{"database", 1}
	aDatabaseLink    = part{"database link", replicas}
	aHostLink        = part{"host link", hostCount}
	anAgent          = part{"agent", hostCount}
	aFirmware        = part{"firmware", hostCount * len(cards)}
	aCommandQueue    = part{"command queue", hostCount * len(cards)}
	theSimulator     = part{"simulator", 1}
	theDatabaseClock = part{"database clock", 1}
	aProcessClock    = part{"clock of a server or the hosts", replicas + 1}
	theStrayHost     = part{"stray host", 1}
	theGreedyTenant  = part{"greedy tenant", 1}
	theGuests        = part{"guests", 1}
)

// partLocks keeps two faults from breaking the same thing at once. A fault that needs more parts than its own
// locks them in this order, to avoid a deadlock: the simulator, host links, the database, the guests, database links, servers.
type partLocks struct{ byName sync.Map }

func (l *partLocks) lock(p part, target int) (unlock func()) {
	stored, _ := l.byName.LoadOrStore(fmt.Sprint(p.name, target), &sync.Mutex{})
	mutex := stored.(*sync.Mutex)
	mutex.Lock()
	return mutex.Unlock
}

func (l *partLocks) lockAll(p part) (unlock func()) {
	unlocks := make([]func(), p.count)
	for target := range unlocks {
		unlocks[target] = l.lock(p, target)
	}
	return func() {
		for _, unlock := range unlocks {
			unlock()
		}
	}
}
