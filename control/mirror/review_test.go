package mirror

import (
	"testing"
	"testing/synctest"
	"time"

	"qpacer/store"
)

func TestAReviewerLooksBackOverOneLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &reviewer{timing: Timing{Lease: 10 * time.Second}}
		r.remember(1)
		if mark := r.markBefore(time.Second); mark != 0 {
			t.Errorf("a new reviewer has the old mark %d", mark)
		}

		for mark := store.Mark(2); mark <= 100; mark++ {
			time.Sleep(time.Second)
			r.remember(mark)
		}
		for age, want := range map[time.Duration]store.Mark{0: 100, 2500 * time.Millisecond: 97, r.timing.Lease: 90} {
			if mark := r.markBefore(age); mark != want {
				t.Errorf("the last mark that is %s old is %d, want %d", age, mark, want)
			}
		}
		if len(r.taken) > 12 {
			t.Errorf("it keeps %d marks", len(r.taken))
		}
	})
}

// A new pointer makes the mirror work out a new snapshot, and Since dates a finding.
func TestDoubtsKeepTheirPointerAndDateWhileTheyLast(t *testing.T) {
	began := time.Unix(100, 0)
	later := time.Unix(200, 0)
	var found store.Review
	found.Unwritable = true

	first := revise(nil, found, began)
	if first == nil || !first.Since.Equal(began) {
		t.Fatalf("the first doubts are %+v", first)
	}
	if again := revise(first, found, later); again != first {
		t.Errorf("the same doubts became %+v", again)
	}
	if left := revise(first, store.Review{}, later); left != nil {
		t.Errorf("a clean review left %+v", left)
	}
}
