package api

import (
	"bufio"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"

	"github.com/coder/websocket"

	"qpacer/control/auth"
	"qpacer/control/hostlink"
	"qpacer/internal/stream"
	"qpacer/wire"
)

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
	if err := checkUpgrade(c.r); err != nil {
		return err
	}

	link := &socket{countPush: s.metrics.pushes.Inc, countClose: s.metrics.streams.Dec}
	link.markHeard()
	c.w.Header().Set(stream.LeaseHeader, s.hosts.Lease().String())
	conn, err := websocket.Accept(smallBuffers{c.w}, c.r, &websocket.AcceptOptions{
		Subprotocols: []string{stream.Protocol},
		OnPingReceived: func(context.Context, []byte) bool {
			link.markHeard()
			return true // send the pong
		},
	})
	if err != nil {
		return nil //nolint:nilerr // Accept has answered.
	}
	conn.SetReadLimit(-1) // package hostlink bounds what it keeps of a message
	link.conn = conn

	// A stream lasts for months. In this goroutine it would keep the request, its snapshot and a deep stack alive.
	go s.serveStream(c.caller, strings.Clone(host), link)
	return nil
}

// checkUpgrade refuses a request that does not ask for a WebSocket with our subprotocol, and says what to do.
func checkUpgrade(r *http.Request) error {
	has := func(header, word string) bool {
		values := strings.Join(r.Header.Values(header), ",")
		return strings.Contains(strings.ToLower(values), word)
	}
	if !has("Connection", "upgrade") || !has("Upgrade", "websocket") {
		return wire.InvalidRequest.Errorf("this is a WebSocket with the subprotocol %s: connect with qpacer sim or qpacer agent, through a proxy that passes Upgrade and Connection", stream.Protocol)
	}
	if !has("Sec-WebSocket-Protocol", stream.Protocol) {
		return wire.InvalidRequest.Errorf("this server speaks only the subprotocol %s: upgrade the host's agent to the server's release", stream.Protocol)
	}
	return nil
}

// serveStream runs a host's stream until it ends, and logs why it did.
func (s *server) serveStream(caller auth.Caller, host string, link *socket) {
	s.metrics.streams.Inc()
	err := s.hosts.Serve(caller, host, link)

	level := slog.LevelDebug
	if errors.Is(err, hostlink.ErrBadReport) {
		level = slog.LevelWarn
	}
	s.log.Log(context.Background(), level, "stream ended", "host", host, "reason", err.Error())
}

// streamBufferBytes holds a ping or a small push. Larger messages bypass the buffer.
const streamBufferBytes = 512

// smallBuffers gives a hijacked connection smaller buffers than net/http's, as a replica keeps thousands open.
type smallBuffers struct{ http.ResponseWriter }

func (w smallBuffers) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	if buffers.Reader.Buffered() > 0 { // new buffers would lose what has been read already
		return conn, buffers, nil
	}

	reader := bufio.NewReaderSize(conn, streamBufferBytes)
	writer := bufio.NewWriterSize(conn, streamBufferBytes)
	return conn, bufio.NewReadWriter(reader, writer), nil
}
