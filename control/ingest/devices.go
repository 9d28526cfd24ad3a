package ingest

import (
	"errors"
	"time"

	"qpacer/internal/stream"
	"qpacer/store"
	"qpacer/store/record"
)

// describeDevice takes in a device's description, if the news has one.
func (r *Reader) describeDevice(news *stream.DeviceReport, now time.Time) (*watchedDevice, error) {
	d := r.devices[news.Name]
	switch {
	case (d == nil || !d.described) && news.Description == nil:
		return nil, errors.New("its first report lacks its description")
	case d == nil && len(r.devices) >= 2*stream.MaxDevicesPerHost:
		return nil, errors.New("the host has had too many devices: delete those that are missing")
	case d == nil:
		d = &watchedDevice{Device: &record.Device{DeviceKey: record.DeviceKey{Host: r.lease.Host, Name: news.Name}}, accounts: accountsOf(record.Ledger{})}
		r.devices[news.Name] = d
	}
	if news.Description != nil {
		d.describe(*news.Description, r.source, now)
	}
	return d, nil
}

// readDevice adds to an observation the rows that one device's news changes.
func (r *Reader) readDevice(news *stream.DeviceReport, o *store.Observation, now time.Time) error {
	if known := r.devices[news.Name]; known == nil || !known.described {
		if news.QPs == nil {
			return errors.New("its first report lacks its QPs")
		}
		if news.Roster == nil {
			news.Roster = noRoster // an earlier stream's must not stay
		}
	}
	d, err := r.describeDevice(news, now)
	if err != nil {
		return err
	}
	if news.QPs != nil {
		if err := r.readQPs(d, news, o, now); err != nil {
			return err
		}
	}
	if sample := news.Sample; sample != nil {
		o.Counters = append(o.Counters, d.count(sample, now))
		d.trafficBytes = len(sample.Traffic)
		o.Traffic = append(o.Traffic, record.Blob{DeviceKey: d.DeviceKey, Data: sample.Traffic})
	}
	d.store(o, now)
	return nil
}

// store adds the device's row to an observation, if it has changed.
func (d *watchedDevice) store(o *store.Observation, now time.Time) {
	if d.changed {
		d.ObservedAt = now
		d.changed = false
		o.Devices = append(o.Devices, *d.Device)
	}
}

// readQPs stores a device's table and roster, unless they are stored already, as most are when a host reconnects.
// The decoder gives the same pointer only for the same bytes.
func (r *Reader) readQPs(d *watchedDevice, news *stream.DeviceReport, o *store.Observation, now time.Time) (err error) {
	roster := d.roster
	if news.Roster != nil {
		roster, err = r.decoder.Roster(news.Roster)
		if err != nil {
			return err
		}
		d.rosterBytes = len(news.Roster)
	}
	table, err := r.decoder.ReportedTable(news.QPs)
	if err != nil {
		return err
	}

	if roster != d.roster {
		o.Rosters = append(o.Rosters, record.Blob{DeviceKey: d.DeviceKey, Data: news.Roster})
	}
	// Replicas read a roster only together with its table.
	if roster != d.roster || table != d.table {
		o.QPs = append(o.QPs, record.Blob{DeviceKey: d.DeviceKey, Data: news.QPs})
	}
	d.roster = roster
	d.table = table
	d.load = table.Load(roster, len(news.QPs)+d.rosterBytes)
	d.inspect(table, now)
	return nil
}
