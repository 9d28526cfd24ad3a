package mirror

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"qpacer/store"
)

const overdue = 3 * time.Second

func expectTrouble(t *testing.T, health *WriteHealth, when string, want bool) {
	t.Helper()
	if trouble := health.Trouble(); (trouble != nil) != want {
		t.Errorf("%s, the trouble is %v", when, trouble)
	}
}

func TestAWriteIsTroubleWhileItIsOverdue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health := newWriteHealth(overdue)
		_ = health.Watch(func() error {
			time.Sleep(overdue)
			expectTrouble(t, health, "while the write is in time", false)
			time.Sleep(time.Millisecond)
			expectTrouble(t, health, "once it is late", true)
			return nil
		})
		expectTrouble(t, health, "after it has succeeded", false)
	})
}

func TestOnlyTheDatabasesOwnFailureIsTroubleAndItPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health := newWriteHealth(overdue)
		_ = health.Watch(func() error { return errors.New("a bad row") })
		expectTrouble(t, health, "after a refusal", false)

		_ = health.Watch(func() error { return store.ErrUnavailable })
		_ = health.Watch(func() error { return nil })
		expectTrouble(t, health, "just after a failure and a success", true)
		time.Sleep(overdue)
		expectTrouble(t, health, "long after", false)
	})
}

func TestALeaseIsTroubleUntilItIsReleased(t *testing.T) {
	health := newWriteHealth(overdue)
	lease := store.Lease{Host: "h", Connection: "c"}
	health.OweRelease(lease)
	expectTrouble(t, health, "while the release is owed", true)
	health.Released(lease)
	expectTrouble(t, health, "after the release", false)
}
