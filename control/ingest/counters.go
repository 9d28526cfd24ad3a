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
	// reported are the names of the stream's last sample, and stored those that it last stored, with their sum.
	reported, stored unique.Handle[rdma.CounterNames]
	storedSum        uint32
}

// enter adds a sample to the ledger, and returns it as a reading with the row to store.
func (a *accounts) enter(device *record.Device, sample *stream.Sample) (rdma.Reading, record.Ledger) {
	if sample.Names != nil {
		a.reported = unique.Make(*sample.Names)
	}
	reading := rdma.Reading{Names: a.reported.Value(), Values: sample.Counters}
	a.ledger.Record(device.Description.Driver, reading, sample.ResetAt)
	renamed := a.ledger.Names != a.stored.Value()
	if renamed {
		a.stored, a.storedSum = unique.Make(a.ledger.Names), a.ledger.Names.Sum()
	}
	a.ledger.Names = a.stored.Value()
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
		a.ledger.Names = a.stored.Value()
	}
	return a
}
