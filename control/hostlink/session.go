package hostlink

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

	"qpacer/control/auth"
	"qpacer/control/ingest"
	"qpacer/control/mirror"
	"qpacer/internal/stream"
	"qpacer/rdma"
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
	caller auth.Caller
	link   Link
	end    context.CancelCauseFunc
	inbox  inbox
	held   mayHold
	offers ingest.Offers
	// arrears are those of the epoch in which the stream began. Its lease cannot outlast that.
	arrears *mirror.WriteHealth
	// urgent is set while the host's last news was for few others, so that it passes a fleet-wide change.
	urgent atomic.Bool

	// claimed, reader and retry belong to reading. claimed is set once the stream may hold the lease, and reader once it does.
	reading chore
	claimed bool
	reader  *ingest.Reader
	retry   retry
	// told and clock belong to pushing, which is first kicked once the host's devices are in the snapshot.
	pushing  chore
	told     pusher
	clock    *time.Timer
	clockDue atomic.Bool
	placed   atomic.Bool
	// renewedFor is when the host had last been heard at its last renewal. It belongs to RenewLeases.
	renewedFor time.Time
}

// Serve reads a host's stream until that ends, closes the link, and returns why.
func (s *Server) Serve(caller auth.Caller, host string, link Link) error {
	if !s.sessions.open.enter() {
		link.Close(ErrDraining)
		return ErrDraining
	}
	ctx, end := context.WithCancelCause(context.Background())
	ss := &session{Lease: store.Lease{Host: host, Connection: rand.Text()}, caller: caller, link: link, end: end}
	ss.reading = chore{crew: s.readers, do: func(func()) { ss.endOn(s.read(ctx, ss)) }}
	ss.pushing = chore{crew: s.pushers, do: func(yield func()) { ss.endOn(s.push(ctx, ss, yield)) }}
	view := s.mirror.Latest()
	ss.arrears = view.Writes
	defer context.AfterFunc(view.Epoch, func() { end(store.ErrUnavailable) })()
	defer context.AfterFunc(s.draining, func() { end(ErrDraining) })()
	closed := make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(closed)
		s.finish(ctx, ss)
		s.sessions.open.leave()
		link.Close(context.Cause(ctx))
	})
	greeting := time.AfterFunc(s.timing.Lease, func() { end(errSilent) })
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
func (s *Server) finish(ctx context.Context, ss *session) {
	ss.reading.stop()
	ss.pushing.stop()
	ss.retry.stop()
	if ss.clock != nil {
		ss.clock.Stop()
	}
	if ss.reader != nil {
		ss.reader.Close()
	}
	s.traffic.forgetAll(ss.Connection)
	s.sessions.remove(ss)
	if ss.claimed {
		s.release(ctx, ss)
	}
}

// read stores what has arrived.
func (s *Server) read(ctx context.Context, ss *session) (err error) {
	report, ended := ss.inbox.take()
	switch {
	case report == nil:
	case ss.reader == nil:
		err = s.greet(ctx, ss, report)
	default:
		err = s.record(ctx, ss, report)
	}
	return cmp.Or(err, ended)
}

func (s *Server) greet(ctx context.Context, ss *session, report *mail) error {
	if report.Hello == nil || report.Held == nil {
		return fmt.Errorf("%w: the first has no hello", ErrBadReport)
	}
	err := s.reports.record(ctx, &store.Observation{Lease: ss.Lease, Hello: report.Hello}, false)
	ss.claimed = !errors.Is(err, errFenced)
	if err != nil {
		return err
	}
	s.sessions.add(ss)
	ss.reader, err = s.newReader(ctx, ss, report.Hello.Source)
	if err != nil {
		return err
	}
	if err := s.record(ctx, ss, report); err != nil {
		return err
	}
	// Which policies a host gets depends on its devices, so they must be in the snapshot before the first push.
	snapshot, err := s.mirror.Fresh(ctx)
	if err != nil {
		return err
	}
	s.log.Debug("host connected", "host", ss.Host)
	ss.reader.Share(snapshot)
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

func (s *Server) record(ctx context.Context, ss *session, report *mail) (err error) {
	var observation *store.Observation
	s.readers.compute(ss.urgent.Load(), func() { observation, err = ss.reader.Read(report.Report, report.tooLarge, time.Now().UTC()) })
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadReport, err)
	}
	if ss.reader.Oversized() {
		defer ss.retry.follow(report.Report, s.timing.Lease, ss.end)
	}
	if report.Totals != nil {
		s.takeTotals(ss.Host, report.Totals, report.totalsArrived)
	}
	s.traffic.forget(ss.Connection, report.Gone...)
	s.traffic.remember(ss.Connection, observation.Traffic)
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
		return s.reports.record(ctx, observation, urgent)
	})
	if err != nil || len(samples.Traffic) == 0 {
		return err
	}
	return s.samples.record(ctx, samples, urgent)
}

// release gives up the lease, so that the host shows as cut off at once. If that fails, the replica is in arrears until it has.
func (s *Server) release(ctx context.Context, ss *session) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timing.Release)
	defer cancel()
	err := s.reports.record(ctx, &store.Observation{Lease: ss.Lease, Release: true}, false)
	if err != nil && !errors.Is(err, errFenced) {
		ss.arrears.OweRelease(ss.Lease)
	}
}

func (s *Server) newReader(ctx context.Context, ss *session, source rdma.Source) (*ingest.Reader, error) {
	snapshot, err := s.mirror.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	ledgers, err := s.store.Ledgers(ctx, []string{ss.Host})
	if err != nil {
		return nil, err
	}
	return ingest.NewReader(ss.Lease, source, snapshot, ledgers, &ss.offers, &s.mirror.Tables), nil
}
