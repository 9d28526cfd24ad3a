package mirror_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
)

// followed is a database with a fleet, and a snapshot that follows it.
type followed struct {
	t        testing.TB
	db       *store.Store
	snapshot *fleet.Snapshot
	decoder  *stream.Decoder
	leases   []store.Lease
	// storing and reading add up the time that each has taken in a benchmark.
	storing, reading time.Duration
}

func newFollowed(t testing.TB, hosts int) *followed {
	f := &followed{t: t, snapshot: &fleet.Snapshot{}, decoder: stream.NewDecoder()}
	var err error
	f.db, err = store.Open(t.Context(), postgrestest.URL(t))
	f.check(err)
	t.Cleanup(f.db.Close)
	f.check(f.db.Migrate(t.Context()))
	f.snapshot = f.caughtUp(f.snapshot)
	for i := range hosts {
		f.leases = append(f.leases, store.Lease{Host: fmt.Sprint("h", i), Connection: fmt.Sprint("c", i)})
	}
	return f
}

func (f *followed) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *followed) store(batch ...*store.Observation) {
	_, err := f.db.Observe(f.t.Context(), batch, time.Minute)
	f.check(err)
}

func (f *followed) caughtUp(s *fleet.Snapshot) *fleet.Snapshot {
	position, _, err := f.db.Position(f.t.Context())
	f.check(err)
	delta, err := f.db.Delta(f.t.Context(), s.Position, position)
	f.check(err)
	return s.Apply(delta, f.decoder)
}

// anyObservation is a claim, a release, the news of a push, or a report. Most reports have only a digest.
func anyObservation(random *rand.Rand, lease store.Lease, step int) *store.Observation {
	o := &store.Observation{Lease: lease}
	ack := &store.Ack{Digest: fmt.Sprint("digest-", step), Confirmation: record.Confirmation{Revision: int64(step)}}
	device := streamtest.Greeting("agent").Devices[0]
	key := record.DeviceKey{Host: lease.Host, Name: device.Name}
	switch random.IntN(12) {
	case 0, 1:
		o.Hello = &stream.Hello{Agent: "agent", Attempt: int64(step), Labels: rdma.Labels{"step": fmt.Sprint(step)}}
		return o
	case 2:
		o.Release = true
		return o
	case 3:
		o.MayHold = &store.NewList{List: stream.ListOf(fmt.Sprint("p", step))}
		return o
	case 4:
		ack.Bid = stream.Encode(budget.Bid{Serial: int64(step)})
	case 5:
		ack.Shapes = &store.NewList{List: stream.ListOf(stream.ShapeEntry(&budget.Terms{Name: "b", Shape: uint64(step)}))}
	case 6:
		table := stream.QPTable{Groups: []stream.QPGroup{streamtest.Limited(uint32(step), "a", "p", rdma.Gbps)}}
		o.Devices = []record.Device{{DeviceKey: key, Source: rdma.Simulated, Description: *device.Description}}
		o.QPs = []record.Blob{{DeviceKey: key, Data: stream.Encode(table)}}
	}
	o.Ack = ack
	return o
}

func TestFollowingChangesGivesWhatReadingEverythingGives(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	f := newFollowed(t, 3)
	for step := 1; step <= 400; step++ {
		f.store(anyObservation(random, f.leases[random.IntN(len(f.leases))], step))
		if random.IntN(3) > 0 {
			continue
		}

		f.snapshot = f.caughtUp(f.snapshot)
		for _, want := range f.caughtUp(&fleet.Snapshot{}).Hosts {
			got := *f.snapshot.Host(want.Name)
			got.LastSeen = want.LastSeen // it moves on unseen while a host is connected
			sameQPs := len(want.Devices) == 0 || reflect.DeepEqual(got.Devices[0].Table.Groups[0].QPNs, want.Devices[0].Table.Groups[0].QPNs)
			if !reflect.DeepEqual(got.Host, want.Host) || !sameQPs {
				t.Fatalf("step %d: the host is\n%+v, and should be\n%+v", step, got.Host, want.Host)
			}
		}
	}
}
