package hostlink

import (
	"slices"
	"testing"
)

func TestAPriorityQueueGivesEachItemOnceAndTheUrgentFirst(t *testing.T) {
	var q priorityQueue[string]
	for _, item := range []string{"a", "b", "promoted", "removed", "a"} {
		q.push(item, routine)
	}
	q.push("urgent", urgent)
	q.push("promoted", urgent)
	q.push("urgent", routine)
	q.remove("removed")
	q.remove("absent")

	var order []string
	for q.len() > 0 {
		order = append(order, q.first())
		q.remove(q.first())
	}
	if want := []string{"urgent", "promoted", "a", "b"}; !slices.Equal(order, want) {
		t.Errorf("got %q, want %q", order, want)
	}
}
