// Package ingest turns a host's reports into the rows that they change, and raises the findings that a device's own
// reports show. It leaves storing them to its caller.
//
// Start with [Reader.Read]. The files named watch*.go raise the findings.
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
	// greeted is set once a report has been read. ack, bid and shapes are then the ones that are stored.
	greeted bool
	ack     ackKey
	bid     budget.Bid
	shapes  *stream.List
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
			watched := &watchedDevice{Device: d.Device, accounts: accountsOf(record.Ledger{})}
			watched.table, watched.roster = h.ReportedQPs(d)
			r.devices[d.Name] = watched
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

// Share saves memory by replacing the reader's own copies of the devices' rows with a snapshot's.
// The snapshot must have every report that has been read.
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

// Read returns the rows that a completed report changes. tooLarge, unless it is nil, says why the report has been cut to its outline.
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

	// bid stays nil if the stored one is the same.
	var bid []byte
	if !r.greeted || !report.Bid.Equal(&r.bid) {
		bid = stream.Encode(report.Bid)
		r.bidBytes = len(bid)
	}
	var shapes *store.NewList
	if !r.greeted || report.Holding.Shapes != r.shapes {
		shapes = &store.NewList{List: report.Holding.Shapes}
	}
	if err := load.Plus(stream.Load{Bytes: r.bidBytes}).Check(); err != nil {
		return nil, err
	}

	r.bid = report.Bid
	r.shapes = report.Holding.Shapes
	r.noteGone(report, o, now)
	r.acknowledge(report, bid, shapes, o)
	return o, nil
}

func deviceError(news *stream.DeviceReport, err error) error {
	return fmt.Errorf("device %.80q: %w", news.Name, err)
}

// noteGone marks the devices that the host no longer has.
func (r *Reader) noteGone(report *stream.Report, o *store.Observation, now time.Time) {
	for name, d := range r.devices {
		// A stream's first report describes every device that the host has.
		leftOutOfGreeting := !r.greeted && !d.described
		gone := leftOutOfGreeting || slices.Contains(report.Gone, name)
		if gone && d.Source.HasAgent() && !d.Missing {
			d.vanish(now)
			d.store(o, now)
			o.QPs = append(o.QPs, record.Blob{DeviceKey: d.DeviceKey, Data: stream.Encode(stream.QPTable{})})
			o.Rosters = append(o.Rosters, record.Blob{DeviceKey: d.DeviceKey, Data: noRoster})
		}
	}
}

// acknowledge completes an observation, unless nothing but the samples has changed. bid and shapes are nil where the stored ones stay.
func (r *Reader) acknowledge(report *stream.Report, bid []byte, shapes *store.NewList, o *store.Observation) {
	ack := ackKey{report.Digest, r.offers.confirmedBy(report), r.oversized}
	hostChanged := !r.greeted || ack != r.ack || bid != nil || shapes != nil
	devicesChanged := len(o.Devices)+len(o.QPs) > 0
	if hostChanged || devicesChanged {
		o.Ack = &store.Ack{Digest: ack.digest, Confirmation: ack.confirmation, Oversized: ack.oversized, Bid: bid, Shapes: shapes}
	}
	r.ack = ack
	r.greeted = true
}

// loadBesides adds up the devices that a report leaves as they are.
func (r *Reader) loadBesides(report *stream.Report) (load stream.Load) {
	for name, d := range r.devices {
		if !slices.Contains(report.Gone, name) && !hasNewsOf(report, name) {
			load = load.Plus(d.wholeLoad())
		}
	}
	return load
}

func hasNewsOf(report *stream.Report, device string) bool {
	return slices.ContainsFunc(report.Devices, func(news stream.DeviceReport) bool { return news.Name == device })
}

// wholeLoad is what the device costs a server. Besides its QPs that includes its rates, which are remembered,
// and its counters, which grow while an agent keeps inventing names.
func (d *watchedDevice) wholeLoad() stream.Load {
	return d.load.Plus(stream.Load{Bytes: len(d.ledger.Names) + len(d.ledger.Accounts) + len(d.reported.Value()) + d.trafficBytes})
}
