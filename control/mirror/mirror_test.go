package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/control"
	"qpacer/control/controltest"
	"qpacer/control/fleet"
	"qpacer/store"
)

func TestAFreshSnapshotHasWhatAnotherReplicaAcknowledged(t *testing.T) {
	writer := controltest.Start(t, control.Timing{Poll: time.Hour})
	reader := writer.Another()
	for i := range 5 {
		name := fmt.Sprint("p", i)
		writer.Put(controltest.Cap(name, "1Gbps"))
		if reader.Snapshot().Policy(name) == nil {
			t.Fatalf("the other replica lacks %s", name)
		}
	}
}

func TestASnapshotIsReplacedOnlyByAChange(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	before := r.Mirror.Latest()
	if r.Snapshot() != before.Snapshot {
		t.Error("a poll that found nothing made a new snapshot")
	}

	r.Put(controltest.Cap("a", "1Gbps"))
	<-before.Superseded
	if before.Policy("a") != nil {
		t.Error("the write changed a snapshot that had been published")
	}
}

func TestALostDatabaseEndsTheEpochAndAnEmptyOneIsReadAfresh(t *testing.T) {
	r := controltest.Start(t, control.Timing{AwayPoll: 10 * time.Millisecond, Remigrate: 10 * time.Millisecond})
	r.Put(controltest.Cap("a", "1Gbps"))
	r.Snapshot()
	work, cancel := r.Mirror.WhileAvailable(t.Context())
	defer cancel()

	config, err := pgx.ParseConfig(r.DatabaseURL)
	controltest.Check(t, err)
	name := config.Database
	config.Database = "postgres"
	admin, err := pgx.ConnectConfig(t.Context(), config)
	controltest.Check(t, err)
	defer admin.Close(t.Context())

	_, err = admin.Exec(t.Context(), "DROP DATABASE "+name+" WITH (FORCE)")
	controltest.Check(t, err)
	<-work.Done()
	if cause := context.Cause(work); !errors.Is(cause, store.ErrUnavailable) {
		t.Errorf("work in progress ended with %v", cause)
	}
	if _, err := r.Mirror.Fresh(t.Context()); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("a request got %v", err)
	}
	r.Mirror.Attempt(t.Context(), func(context.Context) error {
		t.Error("a chore ran with no database")
		return nil
	})

	_, err = admin.Exec(t.Context(), "CREATE DATABASE "+name)
	controltest.Check(t, err)
	r.Await("the policy has gone with its database", func(s *fleet.Snapshot) bool { return s.Policy("a") == nil })
	if err := r.Ready(t.Context()); err != nil {
		t.Errorf("the replica does not serve again: %v", err)
	}
}
