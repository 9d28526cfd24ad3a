package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"qpacer/internal/stream"
	"qpacer/store"
	"qpacer/store/record"
)

// Link is a host's stream. Its methods are called from a goroutine each.
type Link interface {
	// Receive waits for the next message to begin. It fails once the link is closed.
	Receive() (io.Reader, error)
	Send(context.Context, *stream.Push) error
	// LastHeard is when the host last showed that it is alive.
	LastHeard() time.Time
	// Close tells the host why the stream has ended.
	Close(reason error)
}

// ErrBadReport ends the stream of a host that sent what cannot be stored.
var ErrBadReport = errors.New("bad report")

var (
	errRevoked = errors.New("the token has been revoked")
	errSilent  = errors.New("the host has been silent for as long as its lease")
)

// session is one stream of one host.
type session struct {
	store.Lease
	caller Caller
	link   Link
	end    context.CancelCauseFunc
	inbox  inbox
	held   mayHold
	offers offers
	// arrears are those of the epoch in which the stream began. Its lease cannot outlast that.
	arrears *arrears
	// urgent is set while the host's last news was for few others, so that it passes a fleet-wide change.
	urgent atomic.Bool

	// claimed, reader and retry belong to reading. claimed is set once the stream may hold the lease, and reader once it does.
	reading chore
	claimed bool
	reader  *reportReader
	retry   retry
	// told and clock belong to pushing, which is first kicked once the host's devices are in the snapshot.
	pushing  chore
	told     pusher
	clock    *time.Timer
	clockDue atomic.Bool
	placed   atomic.Bool
	// renewedFor is when the host had last been heard at its last renewal. It belongs to renewLeases.
	renewedFor time.Time
}

// Serve reads a host's stream until that ends, closes the link, and returns why.
func (hs *Hosts) Serve(caller Caller, host string, link Link) error {
	if !hs.sessions.open.enter() {
		link.Close(errDraining)
		return errDraining
	}
	ctx, end := context.WithCancelCause(context.Background())
	ss := &session{Lease: store.Lease{Host: host, Connection: rand.Text()}, caller: caller, link: link, end: end}
	ss.reading = chore{crew: hs.readers, do: func(func()) { ss.endOn(hs.read(ctx, ss)) }}
	ss.pushing = chore{crew: hs.pushers, do: func(yield func()) { ss.endOn(hs.push(ctx, ss, yield)) }}
	view := hs.mirror.latest()
	ss.arrears = view.arrears
	defer context.AfterFunc(view.epoch, func() { end(store.ErrUnavailable) })()
	defer context.AfterFunc(hs.draining, func() { end(errDraining) })()
	closed := make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(closed)
		hs.finish(ctx, ss)
		hs.sessions.open.leave()
		link.Close(context.Cause(ctx))
	})
	greeting := time.AfterFunc(hs.timing.Lease, func() { end(errSilent) })
	for more := true; more; ss.reading.kick(ss.urgent.Load()) {
		more = ss.inbox.put(link.Receive())
		greeting.Stop()
	}
	<-closed
	return context.Cause(ctx)
}

func (ss *session) endOn(err error) {
	if err != nil {
		ss.end(err)
	}
}

// finish undoes all that a stream's chores have done.
func (hs *Hosts) finish(ctx context.Context, ss *session) {
	ss.reading.stop()
	ss.pushing.stop()
	ss.retry.stop()
	if ss.clock != nil {
		ss.clock.Stop()
	}
	if ss.reader != nil {
		ss.reader.close()
	}
	hs.rates.forgetAll(ss.Connection)
	hs.sessions.remove(ss)
	if ss.claimed {
		hs.release(ctx, ss)
	}
}

// read stores what has arrived.
func (hs *Hosts) read(ctx context.Context, ss *session) (err error) {
	report, ended := ss.inbox.take()
	switch {
	case report == nil:
	case ss.reader == nil:
		err = hs.greet(ctx, ss, report)
	default:
		err = hs.record(ctx, ss, report)
	}
	return cmp.Or(err, ended)
}

func (hs *Hosts) greet(ctx context.Context, ss *session, report *mail) error {
	if report.Hello == nil || report.Held == nil {
		return fmt.Errorf("%w: the first has no hello", ErrBadReport)
	}
	err := hs.reports.record(ctx, &store.Observation{Lease: ss.Lease, Hello: report.Hello}, false)
	ss.claimed = !errors.Is(err, errFenced)
	if err != nil {
		return err
	}
	hs.sessions.add(ss)
	ss.reader, err = hs.newReportReader(ctx, ss.Lease, report.Hello.Source, &ss.offers)
	if err != nil {
		return err
	}
	if err := hs.record(ctx, ss, report); err != nil {
		return err
	}
	// Which policies a host gets depends on its devices, so they must be in the snapshot before the first push.
	snapshot, err := hs.mirror.Fresh(ctx)
	if err != nil {
		return err
	}
	hs.log.Debug("host connected", "host", ss.Host)
	ss.reader.share(snapshot)
	ss.told.digest = report.Digest
	ss.placed.Store(true)
	ss.wake()
	return nil
}

// wake has the host told of any news.
func (ss *session) wake() {
	if ss.placed.Load() {
		ss.pushing.kick(ss.urgent.Load())
	}
}

func (hs *Hosts) record(ctx context.Context, ss *session, report *mail) (err error) {
	var observation *store.Observation
	hs.readers.compute(ss.urgent.Load(), func() { observation, err = ss.reader.read(report, time.Now().UTC()) })
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadReport, err)
	}
	if ss.reader.oversized != "" {
		defer ss.retry.follow(report.Report, hs.timing.Lease, ss.end)
	}
	if report.Totals != nil && hs.history.records {
		hs.history.offer(ss.Host, report.Totals, report.totalsArrived)
	}
	hs.rates.forget(ss.Connection, report.Gone...)
	hs.rates.remember(ss.Connection, observation.Traffic)
	samples := &store.Observation{Lease: ss.Lease}
	urgent := ss.urgent.Load()
	observation.Heard = ss.link.LastHeard()
	// Samples go with a device's row, which they need and whose findings they explain. New names need the lease to hold.
	if len(observation.Devices) == 0 && !slices.ContainsFunc(observation.Counters, func(l record.Ledger) bool { return l.Names != nil }) {
		samples.Samples, observation.Samples = observation.Samples, store.Samples{}
	}
	err = ss.held.reporting(report.Report, func(names *string) error {
		observation.MayHold = names
		if names == nil && observation.Ack == nil && observation.Counters == nil {
			return nil
		}
		return hs.reports.record(ctx, observation, urgent)
	})
	if err != nil || len(samples.Traffic) == 0 {
		return err
	}
	return hs.samples.record(ctx, samples, urgent)
}

// release gives up the lease, so that the host shows as cut off at once. If that fails, the replica is in arrears until it has.
func (hs *Hosts) release(ctx context.Context, ss *session) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hs.timing.Release)
	defer cancel()
	err := hs.reports.record(ctx, &store.Observation{Lease: ss.Lease, Release: true}, false)
	if err != nil && !errors.Is(err, errFenced) {
		ss.arrears.oweRelease(ss.Lease)
	}
}
