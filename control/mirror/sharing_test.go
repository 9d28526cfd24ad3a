package mirror

import (
	"fmt"
	"log/slog"
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
)

// The mirror here holds no stream, and meets each device in a poll of its own.
func TestAReplicaThatOnlyReadsTheDatabaseSharesLikeTables(t *testing.T) {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	db, err := store.Open(ctx, postgrestest.URL(t))
	must(err)
	defer db.Close()
	must(db.Migrate(ctx))
	reader := New(db, Timing{}, slog.New(slog.DiscardHandler), func(_, _ *fleet.Snapshot) {})

	var snapshot *fleet.Snapshot
	for i, tenant := range []string{"a", "a", "a", "b"} {
		report := streamtest.Greeting("agent", streamtest.Group(2, tenant)).Devices[0]
		key := record.DeviceKey{Host: "h", Name: fmt.Sprint("d", i)}
		report.Description.Name = key.Name
		rows := &store.Observation{
			Lease:   store.Lease{Host: key.Host},
			Devices: []record.Device{{DeviceKey: key, Source: rdma.Simulated, Description: *report.Description}},
			QPs:     []record.Blob{{DeviceKey: key, Data: report.QPs}},
			Rosters: []record.Blob{{DeviceKey: key, Data: stream.Encode(stream.Roster{})}},
		}
		must(db.Write(ctx, "test", store.LockFleet, func(tx *store.Tx) error {
			tx.Declare(rows)
			return nil
		}))
		view, err := reader.poll(ctx)
		must(err)
		snapshot = view.Snapshot
	}

	devices := snapshot.Host("h").Devices
	resolver := snapshot.Resolver().For(&devices[0].Target)
	for i, want := range []bool{true, true, true, false} {
		if shared := devices[i].Table == devices[0].Table; shared != want {
			t.Errorf("device %d shares the first one's table: %t, want %t", i, shared, want)
		}
		if like := devices[i].IsLike(devices[0], resolver); like != want {
			t.Errorf("device %d is planned together with the first: %t, want %t", i, like, want)
		}
	}
}
