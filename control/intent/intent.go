// Package intent decides and stores each write.
//
// A write takes a lock, decides on a snapshot of the database as it is under that lock, and stores the result together with
// its audit record. A dry run decides in the same way, and stores nothing. A write reaches hosts only through the database.
//
// Start with Intent.write in intent.go, and then change.go, which every write of policies goes through.
// foresight.go keeps a slow plan from holding the lock.
package intent

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/mirror"
	"qpacer/control/query"
	"qpacer/store"
)

// Intent decides and stores what people ask for: policies, labels, declared devices and tokens. It also
// makes the server's own writes, which are expiry and budgets' grants.
type Intent struct {
	store   *store.Store
	mirror  *mirror.Mirror
	queries *query.Queries
	// writing admits one write at a time, so that the others hold no connection while they queue.
	writing chan struct{}
	// A tenant's write takes tenantsWriting before writing, so that an operator's write queues behind one of the tenants' at most.
	tenantsWriting chan struct{}
	allowances     *allowances
	planPatience   time.Duration
	// budgetWriteEnded belongs to the write that has been admitted. It is closed unless the last write of a budget to
	// step aside is still under way.
	budgetWriteEnded chan struct{}
}

// New returns the writer of one replica. planPatience is how long a plan may keep other writes waiting.
func New(db *store.Store, m *mirror.Mirror, queries *query.Queries, planPatience time.Duration) *Intent {
	ended := make(chan struct{})
	close(ended)
	return &Intent{
		store: db, mirror: m, queries: queries, planPatience: planPatience, budgetWriteEnded: ended,
		writing: make(chan struct{}, 1), tenantsWriting: make(chan struct{}, 1), allowances: newAllowances(),
	}
}

// Write says who makes a change, and whether to store it.
type Write struct {
	Actor string
	// Tenant, unless it is "", confines a write of policies to that tenant's own.
	Tenant string
	DryRun bool
	// Replace lets a write of policies replace those that hosts have from another database.
	Replace bool
}

// write calls decide with the database as it is under the lock. A dry run takes no lock, and what it
// gathers is dropped. decide may read the database only through its store.Tx.
func (in *Intent) write(ctx context.Context, w Write, lock store.Lock, decide func(*fleet.Snapshot, *store.Tx) error) error {
	if w.DryRun {
		view := in.mirror.Latest()
		return decide(view.Snapshot, in.store.DryRun(view.Position, view.Now))
	}

	leave, err := acquire(ctx, in.writing)
	if err != nil {
		return err
	}
	defer leave()

	view, err := in.mirror.FreshView(ctx)
	if err != nil {
		return err
	}
	defer in.mirror.PollNow()
	return in.store.Write(ctx, w.Actor, lock, func(tx *store.Tx) error {
		// Another replica may have written between the poll and the lock.
		missed, err := tx.Missed(ctx, view.Position)
		if err != nil {
			return err
		}
		if missed == nil {
			return decide(view.Snapshot, tx)
		}
		stored := view.Stored.Apply(missed, in.mirror.Decoder)
		return decide(stored.Doubting(view.LeaseDoubts), tx)
	})
}

// acquire waits for a place in a queue, and returns what gives it up.
func acquire(ctx context.Context, queue chan struct{}) (leave func(), err error) {
	select {
	case queue <- struct{}{}:
		return func() { <-queue }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// sameJSON reports whether two values would be stored alike.
func sameJSON[T any](a, b T) bool {
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}
