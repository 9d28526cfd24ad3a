package controltest

import (
	"bytes"
	"context"
	"io"
	"time"

	"qpacer/control/auth"
	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
)

// Host is a host with one device, which reports only what its test tells it to.
type Host struct {
	name    string
	replica *Replica
	link    *link
}

// Connect opens a host's stream with its first report, such as a streamtest.Greeting. It returns once that is stored.
func (r *Replica) Connect(name string, greeting *stream.Report) *Host {
	r.t.Helper()
	h := &Host{name: name, replica: r, link: newLink()}
	go r.Hosts.Serve(auth.Caller{}, name, h.link) //nolint:errcheck // It only says why the stream has ended.

	h.link.reports <- stream.Encode(greeting)
	r.Await(name+" has greeted", func(s *fleet.Snapshot) bool {
		host := s.Host(name)
		return host != nil && host.Connected() && host.Digest != nil
	})
	return h
}

// Confirm waits for the host's next push, and answers it with these QPs. It returns once the answer is stored.
func (h *Host) Confirm(groups ...stream.QPGroup) {
	h.replica.t.Helper()
	var push *stream.Push
	select {
	case push = <-h.link.pushes:
	case <-time.After(patience):
		h.replica.t.Fatalf("%s got no push", h.name)
	}

	device := stream.DeviceReport{Name: streamtest.Device, QPs: stream.Encode(stream.QPTable{Groups: groups})}
	h.link.reports <- stream.Encode(stream.Report{Digest: push.Digest, Devices: []stream.DeviceReport{device}})
	h.replica.Await(h.name+" has confirmed", func(s *fleet.Snapshot) bool { return *s.Host(h.name).Digest == push.Digest })
}

// Disconnect ends the host's stream, and returns once its lease has been given up.
func (h *Host) Disconnect() {
	h.replica.t.Helper()
	h.link.hangUp()
	h.replica.Await(h.name+" has gone", func(s *fleet.Snapshot) bool { return !s.Host(h.name).Connected() })
}

// link is a hostlink.Link in memory, whose host is never silent.
type link struct {
	reports chan []byte
	pushes  chan *stream.Push
	open    context.Context
	hangUp  context.CancelFunc
}

func newLink() *link {
	l := &link{reports: make(chan []byte, 1), pushes: make(chan *stream.Push)}
	l.open, l.hangUp = context.WithCancel(context.Background())
	return l
}

func (l *link) Receive() (io.Reader, error) {
	select {
	case report := <-l.reports:
		return bytes.NewReader(report), nil
	case <-l.open.Done():
		return nil, io.EOF
	}
}

func (l *link) Send(ctx context.Context, push *stream.Push) error {
	select {
	case l.pushes <- push:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *link) LastHeard() time.Time { return time.Now() }

func (l *link) Close(error) { l.hangUp() }
