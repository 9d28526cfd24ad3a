package ingest

import (
	"unique"

	"qpacer/internal/stream"
	"qpacer/rdma"
	"qpacer/store/record"
)

// accounts is what a stream keeps of a device's counters. Like devices share one copy of their names.
type accounts struct {
	ledger rdma.Ledger
	// reported are the counters' names in the stream's last sample, and stored are the names in the database.
	reported, stored unique.Handle[rdma.CounterNames]
	// storedSum is the checksum of stored, which ties a row's values to those names.
	storedSum uint32
}

// enter adds a sample to the ledger, and returns it as a reading with the row to store.
func (a *accounts) enter(device *record.Device, sample *stream.Sample) (rdma.Reading, record.Ledger) {
	if sample.Names != nil {
		a.reported = unique.Make(*sample.Names)
	}
	reading := rdma.Reading{Names: a.reported.Value(), Values: sample.Counters}
	a.ledger.Record(device.Description.Driver, reading, sample.ResetAt)

	// The names are stored only when they change.
	renamed := a.ledger.Names != a.stored.Value()
	if renamed {
		a.stored = unique.Make(a.ledger.Names)
		a.storedSum = a.ledger.Names.Sum()
	}
	a.ledger.Names = a.stored.Value() // the same text, but the shared copy
	row := record.Ledger{DeviceKey: device.DeviceKey, Data: record.EncodeAccounts(a.ledger, a.storedSum)}
	if renamed {
		row.Names = append([]byte{}, a.ledger.Names...)
	}
	return reading, row
}

// forgetStored is for a device that is missing, whose rows may be deleted before it is back.
func (a *accounts) forgetStored() {
	a.stored = unique.Make[rdma.CounterNames]("")
	a.storedSum = 0
}

// accountsOf starts from a device's stored counters, which may be the zero Ledger.
func accountsOf(row record.Ledger) accounts {
	a := accounts{ledger: row.Decode(), reported: unique.Make[rdma.CounterNames](""), stored: unique.Make(rdma.CounterNames(row.Names))}
	a.storedSum = a.stored.Value().Sum()
	if a.ledger.Names == a.stored.Value() {
		a.ledger.Names = a.stored.Value() // the same text, but the shared copy
	}
	return a
}
