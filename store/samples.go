package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"qpacer/store/record"
)

// Samples are some devices' measurements. No snapshot has them, so they can be stored without the fleet's lock.
type Samples struct {
	Counters []record.Ledger
	Traffic  []record.Blob
}

// Sample is Observe for samples alone. The devices and their counters' names must have been stored already. If a
// lease ends during the call, its samples may still be stored, and the next stream's samples then replace them.
func (s *Store) Sample(ctx context.Context, observations []*Observation) (map[string]bool, error) {
	held := make(map[string]bool, len(observations))
	checkLeases := func(batch *pgx.Batch) {
		batch.Queue(`
			SELECT name FROM unnest($1::text[], $2::text[]) o (name, connection)
			WHERE connection = (SELECT h.connection FROM hosts h WHERE h.name = o.name)`,
			column(observations, hostOf), column(observations, connectionOf)).Query(intoSet(held))
	}
	writeSamples := func(batch *pgx.Batch) {
		leased := slices.DeleteFunc(slices.Clone(observations), func(o *Observation) bool { return !held[o.Host] })
		queueSamples(batch, leased)
	}
	err := s.writeFleet(ctx, unlocked, checkLeases, writeSamples)
	return held, failed("store samples", err)
}

func queueSamples(batch *pgx.Batch, observations []*Observation) {
	ledgers := gather(observations, func(o *Observation) []record.Ledger { return o.Counters })
	var names, counters []record.Blob
	for _, ledger := range ledgers {
		counters = append(counters, record.Blob{DeviceKey: ledger.DeviceKey, Data: ledger.Data})
		if ledger.Names != nil {
			names = append(names, record.Blob{DeviceKey: ledger.DeviceKey, Data: ledger.Names})
		}
	}
	traffic := gather(observations, func(o *Observation) []record.Blob { return o.Traffic })

	queueBlobs(batch, names, `
		INSERT INTO device_counter_names SELECT * FROM `+blobRows+`
		ON CONFLICT (host, device) DO UPDATE SET names = excluded.names`)
	queueBlobs(batch, counters, `
		INSERT INTO device_counters SELECT * FROM `+blobRows+`
		ON CONFLICT (host, device) DO UPDATE SET ledger = excluded.ledger`)
	queueBlobs(batch, traffic, `
		INSERT INTO device_traffic SELECT * FROM `+blobRows+`
		ON CONFLICT (host, device) DO UPDATE SET traffic = excluded.traffic`)
}
