package pacer

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"qpacer/rdma"
)

// client is one connection, and so one process.
type client struct {
	server   *Server
	conn     *connection
	pid, uid uint32
	// serial is higher for a client that connected later.
	serial uint64
	// misses slows down its user's reports of QPs that the process does not have.
	misses *rate.Limiter
	// ctx ends with the connection.
	ctx    context.Context
	hangUp context.CancelFunc

	// Server.mu guards the rest.

	// memory is nil before the hello, and after forget.
	memory *memory
	labels rdma.Labels
	// clockOffset is how far the process's monotonic clock is ahead of the agent's.
	clockOffset time.Duration
	// identity is read only for a process that has unconfirmed QPs.
	identity identity
	claims   map[uint32]*claim // by slot
	// connected is set from the hello until the connection ends. The claims outlast that: the library still obeys
	// its memory, and a process that exits closes its socket some time before its QPs are gone.
	connected bool
	// awaitsDevice is set if the library has named a device that is not known. It is made to reconnect when a device is added.
	awaitsDevice bool
	// stopWatch ends the watch for the process's exit.
	stopWatch func()
}

// serve reads from a connection until it ends.
func (p *client) serve() {
	stopShutting := context.AfterFunc(p.ctx, p.conn.shut)
	defer stopShutting()

	err := p.converse()
	endedNormally := p.ctx.Err() != nil || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	if !endedNormally {
		p.server.complain("closed a pacer's connection", "pid", p.pid, "uid", p.uid, "error", err)
	}
	p.conn.shut()
	p.hangUp()

	hadQPs := p.disconnect()
	if a := p.server.attachedAgent(); a != nil && hadQPs {
		a.List()
	}
}

// converse returns the error that ends the connection.
func (p *client) converse() error {
	if err := p.greet(); err != nil {
		return err
	}
	for {
		r, err := p.conn.readReport()
		if err != nil {
			return err
		}
		if err := p.handleReport(&r); err != nil {
			return err
		}
	}
}

// disconnect records the end of the connection. The claims stay until a listing shows that their QPs have gone.
func (p *client) disconnect() (hadQPs bool) {
	s := p.server
	s.mu.Lock()
	defer s.mu.Unlock()
	p.connected = false
	hadQPs = len(p.claims) > 0
	if !hadQPs || s.ctx.Err() != nil {
		p.forget()
	}
	for _, c := range p.claims {
		c.abandonVerb()
	}
	return hadQPs
}

// greet reads the hello, which brings the process's memory and labels.
func (p *client) greet() error {
	message, memory, err := p.conn.readHello(p.ctx, &p.server.greeting)
	if err != nil {
		return err
	}
	text, err := parseHello(message)
	var stopWatch func()
	if err == nil {
		// The connection must end with its process. Otherwise a child could keep it open until the PID is used again.
		stopWatch, err = watchExit(p.pid, p.hangUp)
	}
	if err != nil {
		unmapMemory(memory)
		return err
	}

	labels := rdma.LabelSet(text).Labels()
	if err := checkLabels(labels); err != nil {
		p.server.complain("ignoring a process's labels", "pid", p.pid, "uid", p.uid, "error", err)
		labels = nil
	}
	offset := clockOffset(strconv.Itoa(int(p.pid))) - clockOffset("self")

	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	p.memory = memory
	p.stopWatch = stopWatch
	p.labels = labels
	p.clockOffset = offset
	p.connected = true
	return p.ctx.Err()
}

// now reads the clock that the process's library has.
func (p *client) now() time.Duration { return monotonic() + p.clockOffset }

// expiryAfter is when the library is to end a limit that has so long to live, or 0 for never.
func (p *client) expiryAfter(life time.Duration) uint64 {
	if life <= 0 {
		return 0
	}
	return uint64(p.now()+expiryGrace) + uint64(life)
}

// forget hangs up, and lets go of the client's claims and memory. It needs Server.mu.
func (p *client) forget() {
	s := p.server
	p.hangUp()
	p.connected = false
	for _, c := range p.claims {
		c.remove()
	}
	if p.memory != nil {
		unmapMemory(p.memory)
		p.stopWatch()
		p.memory = nil
	}
	if i := slices.Index(s.clients[p.pid], p); i >= 0 {
		s.clientCount--
		s.clients[p.pid] = slices.Delete(s.clients[p.pid], i, i+1)
		if len(s.clients[p.pid]) == 0 {
			delete(s.clients, p.pid)
		}
	}
}
