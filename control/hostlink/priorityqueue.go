package hostlink

import "container/list"

// priority says whether a host's work may pass the work of other hosts.
type priority int32

const (
	routine priority = iota
	// urgent is for a change to a few hosts, such as an emergency cap, which must not wait behind a fleet-wide change.
	urgent
)

// priorityQueue gives out urgent items before routine items, and those of one priority in the order of their arrival.
// It holds an item once at most. The zero priorityQueue is empty. Its user must lock it.
type priorityQueue[T comparable] struct {
	byPriority [urgent + 1]list.List
	places     map[T]place
}

// place is where an item stands in a priorityQueue.
type place struct {
	priority priority
	element  *list.Element
}

// push adds an item. An item that is already there keeps its place, unless it has become urgent.
func (q *priorityQueue[T]) push(item T, p priority) {
	old, isQueued := q.places[item]
	if isQueued && old.priority >= p {
		return
	}
	q.remove(item)

	if q.places == nil {
		q.places = map[T]place{}
	}
	element := q.byPriority[p].PushBack(item)
	q.places[item] = place{p, element}
}

// first returns the item that is next, and leaves it in the queue. The queue must not be empty.
func (q *priorityQueue[T]) first() T {
	if q.hasUrgent() {
		return q.byPriority[urgent].Front().Value.(T)
	}
	return q.byPriority[routine].Front().Value.(T)
}

// remove takes an item out, if it is there.
func (q *priorityQueue[T]) remove(item T) {
	if at, isQueued := q.places[item]; isQueued {
		q.byPriority[at.priority].Remove(at.element)
		delete(q.places, item)
	}
}

func (q *priorityQueue[T]) len() int { return len(q.places) }

func (q *priorityQueue[T]) hasUrgent() bool { return q.byPriority[urgent].Len() > 0 }
