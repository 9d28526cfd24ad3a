package ingest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/internal/stream"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
)

var noRoster = stream.Encode(stream.Roster{})

// Reader turns one stream's reports into rows. The stream holds the host's lease, so nothing
// else changes what it remembers of them.
type Reader struct {
	lease   store.Lease
	source  rdma.Source
	decoder *stream.Decoder
	devices map[string]*watchedDevice
	offers  *Offers
	// greeted is set, and ack and bid are those stored, once a report has been read.
	greeted bool
	ack     ackKey
	bid     budget.Bid
	// oversized is "" until a report is too large, and then says why.
	oversized string
	// bidBytes is the size of the stored bid.
	bidBytes int
}

// ackKey is a store.Ack without its bid.
type ackKey struct {
	digest       string
	confirmation record.Confirmation
	oversized    string
}

// NewReader returns the reader for a stream that has just been given its host's lease. snapshot and ledgers must have been read since.
func NewReader(lease store.Lease, source rdma.Source, snapshot *fleet.Snapshot, ledgers []record.Ledger, offered *Offers, decoder *stream.Decoder) *Reader {
	r := &Reader{lease: lease, source: source, offers: offered, decoder: decoder, devices: map[string]*watchedDevice{}}
	offered.Note(snapshot, lease.Host) // the host may come with its present set
	if h := snapshot.Host(lease.Host); h != nil {
		for _, d := range h.Devices {
			r.devices[d.Name] = &watchedDevice{Device: d.Device, accounts: accountsOf(record.Ledger{})}
		}
	}

	for _, ledger := range ledgers {
		d := r.devices[ledger.Name]
		if d == nil {
			continue
		}
		d.accounts = accountsOf(ledger)
		if d.Missing {
			d.forgetStored()
		}
	}
	return r
}

// Share lets go of the reader's own copies of the devices' rows, given a snapshot that has all that it has read.
func (r *Reader) Share(snapshot *fleet.Snapshot) {
	for name, d := range r.devices {
		if stored := snapshot.Host(r.lease.Host).Device(name); stored != nil && stored.Unreadable == "" {
			d.Device = stored.Device
		}
	}
}

// Close lets go of the devices' tables, which may never have been stored.
func (r *Reader) Close() {
	for _, d := range r.devices {
		d.table = nil
	}
}

// Read returns the rows that a report changes. tooLarge, unless it is nil, says why the report has been cut to its outline.
// After an error the Reader is of no further use, and the stream must end.
func (r *Reader) Read(report *stream.Report, tooLarge error, now time.Time) (*store.Observation, error) {
	if !r.Oversized() && tooLarge != nil {
		r.giveUpOnQPs(tooLarge, report)
	}
	if r.Oversized() {
		return r.readOutline(report, now)
	}

	observation, err := r.readWhole(report, now)
	if errors.Is(err, stream.ErrTooLarge) {
		r.giveUpOnQPs(err, report)
		return r.readOutline(report, now)
	}
	return observation, err
}

// Oversized reports whether a report has been too large, after which the Reader takes only outlines.
func (r *Reader) Oversized() bool { return r.oversized != "" }

func (r *Reader) readWhole(report *stream.Report, now time.Time) (*store.Observation, error) {
	o := &store.Observation{Lease: r.lease}

	// The load is checked as it grows, so that a report is never decoded far past the limit.
	load := r.loadBesides(report)
	for i := range report.Devices {
		news := &report.Devices[i]
		if err := r.readDevice(news, o, now); err != nil {
			return nil, deviceError(news, err)
		}
		load = load.Plus(r.devices[news.Name].wholeLoad())
		if err := load.Check(); err != nil {
			return nil, err
		}
	}
	if err := load.CheckBid(&report.Bid); err != nil {
		return nil, err
	}
	var bid []byte
	if !r.greeted || !report.Bid.Equal(&r.bid) {
		bid = stream.Encode(report.Bid)
		r.bidBytes = len(bid)
	}
	if err := load.Plus(stream.Load{Bytes: r.bidBytes}).Check(); err != nil {
		return nil, err
	}
	r.bid = report.Bid
	r.noteGone(report, o, now)
	r.acknowledge(report, bid, o)
	return o, nil
}

func deviceError(news *stream.DeviceReport, err error) error {
	return fmt.Errorf("device %.80q: %w", news.Name, err)
}

// noteGone marks the devices that the host no longer has.
func (r *Reader) noteGone(report *stream.Report, o *store.Observation, now time.Time) {
	for name, d := range r.devices {
		gone := slices.Contains(report.Gone, name) || !r.greeted && !d.described
		if gone && d.Source.HasAgent() && !d.Missing {
			d.vanish(now)
			d.store(o, now)
			o.QPs = append(o.QPs, record.Blob{DeviceKey: d.DeviceKey, Data: stream.Encode(stream.QPTable{})})
			o.Rosters = append(o.Rosters, record.Blob{DeviceKey: d.DeviceKey, Data: noRoster})
		}
	}
}

// acknowledge completes an observation, unless nothing but the samples has changed. bid is nil where the stored one stays.
func (r *Reader) acknowledge(report *stream.Report, bid []byte, o *store.Observation) {
	ack := ackKey{report.Digest, r.offers.confirmedBy(report), r.oversized}
	if ack != r.ack || bid != nil || len(o.Devices)+len(o.QPs) > 0 || !r.greeted {
		o.Ack = &store.Ack{Digest: ack.digest, Confirmation: ack.confirmation, Oversized: ack.oversized, Bid: bid}
	}
	r.ack = ack
	r.greeted = true
}

// loadBesides adds up the devices that a report leaves as they are.
func (r *Reader) loadBesides(report *stream.Report) (load stream.Load) {
	for name, d := range r.devices {
		if !slices.Contains(report.Gone, name) && !slices.ContainsFunc(report.Devices, func(news stream.DeviceReport) bool { return news.Name == name }) {
			load = load.Plus(d.wholeLoad())
		}
	}
	return load
}

// wholeLoad includes the rates, which are remembered, and the counters, which grow while an agent keeps inventing names.
func (d *watchedDevice) wholeLoad() stream.Load {
	return d.load.Plus(stream.Load{Bytes: len(d.ledger.Names) + len(d.ledger.Accounts) + len(d.reported.Value()) + d.trafficBytes})
}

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

func (r *Reader) readQPs(d *watchedDevice, news *stream.DeviceReport, o *store.Observation, now time.Time) (err error) {
	if news.Roster != nil {
		d.roster, err = r.decoder.Roster(news.Roster)
		if err != nil {
			return err
		}
		d.rosterBytes = len(news.Roster)
		o.Rosters = append(o.Rosters, record.Blob{DeviceKey: d.DeviceKey, Data: news.Roster})
	}

	d.table, err = r.decoder.ReportedTable(news.QPs)
	if err != nil {
		return err
	}
	d.load = d.table.Load(d.roster, len(news.QPs)+d.rosterBytes)
	d.inspect(d.table, now)
	o.QPs = append(o.QPs, record.Blob{DeviceKey: d.DeviceKey, Data: news.QPs})
	return nil
}
