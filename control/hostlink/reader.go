package hostlink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"qpacer/control/ingest"
	"qpacer/internal/stream"
	"qpacer/store"
	"qpacer/store/record"
)

// reader stores one stream's reports. The stream's own goroutine completes them, and puts them in the inbox.
// The fields below inbox belong to the task, until stop has stopped it.
type reader struct {
	server   *Server
	session  *session
	task     task
	follower stream.Follower
	inbox    inbox

	mayHoldLease bool
	// rows turns reports into rows. It is nil until the stream holds the host's lease.
	rows  *ingest.Reader
	retry oversizeRetry
}

func newReader(ctx context.Context, s *Server, ss *session) *reader {
	r := &reader{server: s, session: ss}
	r.task.queue = s.reading
	r.task.work = func() func() {
		if err := r.storeInbox(ctx); err != nil {
			ss.end(err)
		}
		return nil
	}
	return r
}

// receive waits for the host's next message, and has it stored. It reports whether more may come.
func (r *reader) receive() (more bool) {
	report, err := receiveReport(r.session.link)
	if err == nil {
		err = r.complete(report)
	}
	more = r.inbox.put(report, err)
	r.task.request(r.session.priority())
	return more
}

func (r *reader) complete(report *receivedReport) error {
	if err := r.follower.Complete(report.Report); err != nil {
		return fmt.Errorf("%w: %w", ErrBadReport, err)
	}
	return nil
}

// stop returns once the reader has stopped, and reports whether the stream has a lease to give up.
func (r *reader) stop() (mayHoldLease bool) {
	r.task.stop()
	r.retry.stop()
	if r.rows != nil {
		r.rows.Close()
	}
	return r.mayHoldLease
}

// storeInbox stores what has arrived. If the link has failed since, it then returns that failure.
func (r *reader) storeInbox(ctx context.Context) error {
	report, linkErr := r.inbox.take()
	if report == nil {
		return linkErr
	}

	var err error
	if r.rows == nil {
		err = r.storeGreeting(ctx, report)
	} else {
		err = r.storeReport(ctx, report)
	}
	return cmp.Or(err, linkErr)
}

// storeGreeting takes the host's lease, stores the stream's first report, and starts the pusher.
func (r *reader) storeGreeting(ctx context.Context, report *receivedReport) error {
	if !report.IsGreeting() {
		return fmt.Errorf("%w: the first has no hello", ErrBadReport)
	}
	if err := r.takeLease(ctx, report.Hello); err != nil {
		return err
	}
	if err := r.storeReport(ctx, report); err != nil {
		return err
	}

	// Which policies a host gets depends on its devices, so they must be in the snapshot before the first push.
	snapshot, err := r.server.mirror.Fresh(ctx)
	if err != nil {
		return err
	}
	r.server.log.Debug("host connected", "host", r.session.Host)
	r.rows.Share(snapshot)

	pusher := newPusher(ctx, r.server, r.session, report.Digest)
	r.session.pusher.Store(pusher)
	r.session.requestPush()
	return nil
}

// takeLease asks for the host's lease, and then reads the host's rows, which no other stream can change any more.
func (r *reader) takeLease(ctx context.Context, hello *stream.Hello) error {
	s := r.server
	ss := r.session
	claim := &store.Observation{Lease: ss.Lease, Hello: hello}
	err := s.reports.store(ctx, claim, routine)
	// After any other error the lease may have been stored, so it must be released.
	r.mayHoldLease = !errors.Is(err, errFenced)
	if err != nil {
		return err
	}
	s.sessions.add(ss)

	snapshot, err := s.mirror.Fresh(ctx)
	if err != nil {
		return err
	}
	ledgers, err := s.store.Ledgers(ctx, []string{ss.Host})
	if err != nil {
		return err
	}
	r.rows = ingest.NewReader(ss.Lease, hello.Source, snapshot, ledgers, &ss.offers, s.mirror.Decoder)
	return nil
}

func (r *reader) storeReport(ctx context.Context, report *receivedReport) error {
	s := r.server
	ss := r.session
	var observation *store.Observation
	var err error
	s.computing.do(ss.priority(), func() {
		observation, err = r.rows.Read(report.Report, report.tooLarge, time.Now().UTC())
	})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadReport, err)
	}

	if report.Totals != nil {
		s.takeTotals(ss.Host, report.Totals, report.totalsArrived)
	}
	s.traffic.forget(ss.Connection, report.Gone...)
	s.traffic.remember(ss.Connection, observation.Traffic)

	if err := r.storeRows(ctx, report.Report, observation); err != nil {
		return err
	}
	if r.rows.Oversized() {
		r.retry.schedule(report.Follows(), s.timing.Lease, ss.end)
	}
	return nil
}

// storeRows stores a report's observation. Most reports bring only samples, which go to a batcher of their own,
// because storing those takes no lock and changes no snapshot.
func (r *reader) storeRows(ctx context.Context, report *stream.Report, observation *store.Observation) error {
	ss := r.session
	priority := ss.priority()
	observation.Heard = ss.link.LastHeard()
	samples := detachSamples(observation)

	err := ss.mayHold.reporting(report, func(names *store.NewList) error {
		observation.MayHold = names
		isEmpty := names == nil && observation.Ack == nil && observation.Counters == nil
		if isEmpty {
			return nil
		}
		return r.server.reports.store(ctx, observation, priority)
	})
	if err != nil || len(samples.Traffic) == 0 {
		return err
	}
	return r.server.samples.store(ctx, samples, priority)
}

// detachSamples moves an observation's samples to an observation of their own, if they can be stored apart.
// They cannot where a device's row changes, because they need that row and explain its findings.
// Nor can they with new names of counters, which may be stored only while the lease is known to hold.
func detachSamples(observation *store.Observation) *store.Observation {
	detached := &store.Observation{Lease: observation.Lease}
	hasNewNames := slices.ContainsFunc(observation.Counters, func(l record.Ledger) bool { return l.Names != nil })
	if len(observation.Devices) == 0 && !hasNewNames {
		detached.Samples = observation.Samples
		observation.Samples = store.Samples{}
	}
	return detached
}
