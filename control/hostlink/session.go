package hostlink

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"qpacer/control/auth"
	"qpacer/control/ingest"
	"qpacer/control/mirror"
	"qpacer/internal/stream"
	"qpacer/store"
)

// Link is a host's stream. Different goroutines call its methods, but no method is called by two at once, except LastHeard.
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

// session is what all who work on one stream share. Each field either never changes or is safe for concurrent use.
// State that has one owner is in the stream's reader or its pusher.
type session struct {
	store.Lease
	caller auth.Caller
	link   Link
	// end ends the stream. The first cause is the one that the host is told.
	end context.CancelCauseFunc
	// writes is that of the mirror's epoch in which the stream began. The stream does not outlast that epoch.
	writes *mirror.WriteHealth

	mayHold mayHold
	offers  ingest.Offers
	// isUrgent is set while the host's last news was for few other hosts.
	isUrgent atomic.Bool
	// pusher is nil until the host's devices are in the snapshot, because they decide which policies it gets.
	pusher atomic.Pointer[pusher]
}

// Serve reads a host's stream until that ends, closes the link, and returns why.
func (s *Server) Serve(caller auth.Caller, host string, link Link) error {
	if !s.open.enter() {
		link.Close(ErrDraining)
		return ErrDraining
	}

	ctx, end := context.WithCancelCause(context.Background())
	view := s.mirror.Latest()
	lease := store.Lease{Host: host, Connection: rand.Text()}
	ss := &session{Lease: lease, caller: caller, link: link, end: end, writes: view.Writes}
	reader := newReader(ctx, s, ss)

	// The stream also ends if the database is lost, or the replica shuts down.
	stopWatchingDatabase := context.AfterFunc(view.Epoch, func() { end(store.ErrUnavailable) })
	defer stopWatchingDatabase()
	stopWatchingDrain := context.AfterFunc(s.draining, func() { end(ErrDraining) })
	defer stopWatchingDrain()

	// Only closing the link interrupts Receive, so another goroutine must do that.
	closed := make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(closed)
		s.finish(ctx, ss, reader)
		s.open.leave()
		link.Close(context.Cause(ctx))
	})

	// Until the host has greeted it has no lease, whose renewal would notice its silence.
	greetingDeadline := time.AfterFunc(s.timing.Lease, func() { end(errSilent) })
	for more := true; more; {
		more = reader.receive()
		greetingDeadline.Stop()
	}

	<-closed
	return context.Cause(ctx)
}

// finish stops all work on a stream that has ended, and gives up its lease.
func (s *Server) finish(ctx context.Context, ss *session, reader *reader) {
	// The reader starts the pusher, so it must stop first.
	mayHoldLease := reader.stop()
	if pusher := ss.pusher.Load(); pusher != nil {
		pusher.stop()
	}

	s.traffic.forgetAll(ss.Connection)
	s.sessions.remove(ss)
	if mayHoldLease {
		s.release(ctx, ss)
	}
}

func (ss *session) priority() priority {
	if ss.isUrgent.Load() {
		return urgent
	}
	return routine
}

// requestPush has the host told of any news.
func (ss *session) requestPush() {
	if pusher := ss.pusher.Load(); pusher != nil {
		pusher.task.request(ss.priority())
	}
}
