package hostlink

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowChores kicks so many, each of whose rounds lasts until the gate is closed.
func slowChores(w *crew, n int, gate chan struct{}, yields bool) (chores []*chore, begun *atomic.Int64) {
	begun = new(atomic.Int64)
	for range n {
		c := &chore{crew: w, do: func(yield func()) {
			begun.Add(1)
			if yields {
				yield()
			}
			<-gate
		}}
		c.kick(false)
		chores = append(chores, c)
	}
	return chores, begun
}

func expectRounds(t *testing.T, begun *atomic.Int64, want int, when string) {
	t.Helper()
	synctest.Wait()
	if begun.Load() != int64(want) {
		t.Errorf("%s, %d rounds have begun, want %d", when, begun.Load(), want)
	}
}

func TestACrewIsBoundedAndLosesNoKick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := make(chan struct{})
		chores, begun := slowChores(newCrew(), crewSize+10, gate, false)
		expectRounds(t, begun, crewSize, "with more than the crew can take")
		chores[crewSize].kick(true)
		expectRounds(t, begun, crewSize+1, "after an urgent kick")
		chores[crewSize+1].stop()
		for range 3 {
			chores[0].kick(false)          // it is running, and owes one more round
			chores[crewSize+2].kick(false) // it has yet to begin, and does not
		}
		close(gate)
		expectRounds(t, begun, crewSize+10, "in the end")
		time.Sleep(time.Minute) // of the bubble's clock, for the idle workers to leave
	})
}

func TestHostsThatAreSlowToReadDoNotFillTheCrew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := make(chan struct{})
		_, begun := slowChores(newCrew(), 2*crewSize, gate, true)
		expectRounds(t, begun, 2*crewSize, "while all wait")
		close(gate)
		time.Sleep(time.Minute)
	})
}

func TestOnlyAFewChoresComputeAtOnceButAnUrgentOneAlways(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCrew()
		gate := make(chan struct{})
		begun := new(atomic.Int64)
		work := func() { begun.Add(1); <-gate }
		few := cap(w.computing)
		for range 3 * few {
			go w.compute(false, work)
		}
		expectRounds(t, begun, few, "while the first compute")
		go w.compute(true, work)
		expectRounds(t, begun, few+1, "with an urgent one")
		close(gate)
		expectRounds(t, begun, 3*few+1, "in the end")
	})
}
