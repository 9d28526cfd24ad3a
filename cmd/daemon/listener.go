// Package daemon wires up the long-running commands: serve, sim, agent and demo. Each starts with a
// function that returns once it is ready, so that tests run them just as the command line does.
package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"qpacer/internal/plumbing/httpx"
)

// shutdownTimeout is how long requests in progress get to finish.
const shutdownTimeout = 8 * time.Second

// Endpoint is where to listen, and with which certificate, if any.
type Endpoint struct {
	Listen          string
	TLSCert, TLSKey string
	Timeouts        httpx.Timeouts
	// OrAnyPort takes a free port on loopback if Listen is in use.
	OrAnyPort bool
}

// listener is an HTTP server's socket.
type listener struct {
	net.Listener
	tls      *tls.Config
	timeouts httpx.Timeouts
	server   *http.Server
	// moved is set if it has another port than the one asked for.
	moved bool
}

// listen takes the port at once, so that one which is in use is reported before anything else starts.
func (e Endpoint) listen() (*listener, error) {
	l := &listener{timeouts: e.Timeouts}
	if (e.TLSCert == "") != (e.TLSKey == "") {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	if e.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(e.TLSCert, e.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("read --tls-cert and --tls-key: %w", err)
		}
		l.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	var err error
	l.Listener, err = net.Listen("tcp", e.Listen)
	l.moved = e.OrAnyPort && errors.Is(err, syscall.EADDRINUSE)
	if l.moved {
		l.Listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address", err)
	}
	return l, nil
}

// url is where this machine reaches the listener.
func (l *listener) url() string {
	address := l.Addr().(*net.TCPAddr)
	scheme := "http"
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	if l.tls != nil {
		scheme = "https"
	}
	return scheme + "://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
}

// serve answers requests in the background until shutdown.
func (l *listener) serve(handler http.Handler, log *slog.Logger) {
	l.server = httpx.NewServer(handler, l.timeouts)
	l.server.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	socket := l.Listener
	if l.tls != nil {
		socket = tls.NewListener(socket, l.tls)
	}
	go func() {
		if err := l.server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped listening", "error", err)
		}
	}()
}

// shutdown lets requests finish, and frees the port. It may be called before serve, and more than once.
func (l *listener) shutdown() {
	if l.server != nil {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if err := l.server.Shutdown(ctx); err != nil {
			_ = l.server.Close()
		}
	}
	_ = l.Close()
}
