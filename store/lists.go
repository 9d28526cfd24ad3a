package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/stream"
)

// The table lists has each stream.List that some host's row names. It is written and trimmed only under the fleet's lock,
// so no list goes between being stored and being named.

// queueLists stores the observations' lists, unless they are stored already.
func queueLists(batch *pgx.Batch, observations []*Observation) {
	distinct := map[*stream.List]bool{}
	for _, o := range observations {
		if o.MayHold != nil {
			distinct[o.MayHold.List] = true
		}
		if o.Ack != nil && o.Ack.Shapes != nil {
			distinct[o.Ack.Shapes.List] = true
		}
	}
	delete(distinct, nil)
	if len(distinct) == 0 {
		return
	}

	lists := slices.Collect(maps.Keys(distinct))
	batch.Queue(`INSERT INTO lists SELECT * FROM unnest($1::bytea[], $2::text[]) ON CONFLICT DO NOTHING`,
		column(lists, (*stream.List).Hash), column(lists, (*stream.List).String))
}

// NewList is a list that replaces the one of a host's row. It may be the empty list, which is nil.
type NewList struct{ *stream.List }

// hashOrNull returns nil where there is no new list.
func (n *NewList) hashOrNull() []byte {
	if n == nil {
		return nil
	}
	return n.Hash()
}

// listsByHash are the lists that some hosts' rows name.
type listsByHash map[string]*stream.List

// queueListsSince reads the lists of the hosts whose rows have changed since a tick.
func queueListsSince(batch *pgx.Batch, tick int64) listsByHash {
	lists := listsByHash{}
	query := batch.Queue(`
		SELECT hash, entries FROM lists
		WHERE hash = ANY (ARRAY (SELECT DISTINCT unnest(ARRAY[held_list, shapes_list]) FROM hosts WHERE tick > $1))`, tick)
	query.Query(func(rows pgx.Rows) error {
		var hash []byte
		var entries string
		_, err := pgx.ForEachRow(rows, []any{&hash, &entries}, func() error {
			lists[string(hash)] = stream.ParseList(entries)
			return nil
		})
		return err
	})
	return lists
}

// find returns the list that a column names. If that is missing, it sets unreadable to the reason.
func (l listsByHash) find(column string, hash []byte, unreadable *string) *stream.List {
	list, found := l[string(hash)]
	if !found && len(hash) > 0 {
		*unreadable = fmt.Sprintf("%s: there is no list %.32x", column, hash)
	}
	return list
}

// DropUnusedLists deletes the lists that no host's row names.
func (s *Store) DropUnusedLists(ctx context.Context) error {
	const unused = `FROM lists WHERE hash IN (SELECT hash FROM lists EXCEPT SELECT unnest(ARRAY[held_list, shapes_list]) FROM hosts)`
	const action = "drop the lists that no host has"
	// As a rule there is none, and then the fleet's lock is not needed.
	found, err := read(ctx, s, action, pgx.RowTo[bool], `SELECT true `+unused+` LIMIT 1`)
	if err != nil || len(found) == 0 {
		return err
	}
	drop := func(batch *pgx.Batch) { batch.Queue(`DELETE ` + unused) }
	return failed(action, s.writeFleet(ctx, locked, drop, nil))
}
