package api

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"qpacer/control/auth"
	"qpacer/control/hostlink"
	"qpacer/internal/stream"
	"qpacer/wire"
)

// policiesPerFrame is how many policies a push may have and still be encoded whole, which saves a frame.
const policiesPerFrame = 16

// maxReasonBytes is what a WebSocket close frame can carry.
const maxReasonBytes = 123

// stream serves a host's agent.
//
//	@Summary		Open a host's stream
//	@Description	A WebSocket with the subprotocol qpacer.v2, for agents only: policies go down it and reports come up, in CBOR.
//	@Description	It needs an admin's token, or an agent's whose hosts pattern names this host. A plain request, as from this page, gets 400.
//	@Tags			operations
//	@Security		BearerAuth
//	@Param			host	path	string	true	"The host"	example(gpu-1)
//	@Success		101
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host}/stream [get]
func (s *server) stream(c *call) error {
	host := c.name("host")
	if err := c.Err(); err != nil {
		return err
	}
	if !c.caller.MayConnectAs(host) {
		return wire.Forbidden.Errorf("token %q is for the hosts %q, and not for %q: ask an admin for one that is", c.caller.Name, c.caller.Hosts, host)
	}
	has := func(header, word string) bool {
		return strings.Contains(strings.ToLower(strings.Join(c.r.Header.Values(header), ",")), word)
	}
	if !has("Connection", "upgrade") || !has("Upgrade", "websocket") {
		return wire.InvalidRequest.Errorf("this is a WebSocket with the subprotocol %s: connect with qpacer sim or qpacer agent, through a proxy that passes Upgrade and Connection", stream.Protocol)
	}
	if !has("Sec-WebSocket-Protocol", stream.Protocol) {
		return wire.InvalidRequest.Errorf("this server speaks only the subprotocol %s: upgrade the host's agent to the server's release", stream.Protocol)
	}
	link := &socket{sent: s.metrics.pushes.Inc, closing: s.metrics.streams.Dec}
	link.hear()
	c.w.Header().Set(stream.LeaseHeader, s.hosts.Lease().String())
	var err error
	link.conn, err = websocket.Accept(smallBuffers{c.w}, c.r, &websocket.AcceptOptions{
		Subprotocols:   []string{stream.Protocol},
		OnPingReceived: func(context.Context, []byte) bool { link.hear(); return true },
	})
	if err != nil {
		return nil //nolint:nilerr // Accept has answered.
	}
	link.conn.SetReadLimit(-1) // the inbox keeps only the outline of a message that is too large
	// A stream lasts for months, and would keep the request, its snapshot and its deep stack alive.
	go s.serveStream(c.caller, strings.Clone(host), link)
	return nil
}

func (s *server) serveStream(caller auth.Caller, host string, link *socket) {
	s.metrics.streams.Inc()
	err := s.hosts.Serve(caller, host, link)
	level := slog.LevelDebug
	if errors.Is(err, hostlink.ErrBadReport) {
		level = slog.LevelWarn
	}
	s.log.Log(context.Background(), level, "stream ended", "host", host, "reason", err.Error())
}

// smallBuffers keeps a connection's buffers to the size of a ping or a small push. Larger messages pass them by.
type smallBuffers struct{ http.ResponseWriter }

func (w smallBuffers) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil || buffers.Reader.Buffered() > 0 {
		return conn, buffers, err
	}
	return conn, bufio.NewReadWriter(bufio.NewReaderSize(conn, 512), bufio.NewWriterSize(conn, 512)), nil
}

// socket is a hostlink.Link over a WebSocket.
type socket struct {
	conn *websocket.Conn
	// sent and closing count for the metrics.
	sent, closing func()
	heard         atomic.Pointer[time.Time]
}

func (s *socket) hear() { s.heard.Store(new(time.Now())) }

func (s *socket) LastHeard() time.Time { return *s.heard.Load() }

func (s *socket) Receive() (io.Reader, error) {
	_, message, err := s.conn.Reader(context.Background())
	if err != nil {
		return nil, err
	}
	s.hear()
	return message, nil
}

func (s *socket) Close(reason error) {
	s.closing()
	text := reason.Error()
	_ = s.conn.Close(websocket.StatusPolicyViolation, strings.ToValidUTF8(text[:min(len(text), maxReasonBytes)], ""))
}

func (s *socket) Send(ctx context.Context, push *stream.Push) error {
	s.sent()
	if len(push.Policies) <= policiesPerFrame {
		return s.conn.Write(ctx, websocket.MessageBinary, stream.Encode(push))
	}
	message, err := s.conn.Writer(ctx, websocket.MessageBinary)
	if err != nil {
		return err
	}
	return errors.Join(push.Stream(message), message.Close())
}
