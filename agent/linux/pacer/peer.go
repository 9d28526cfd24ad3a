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

	"qpacer/agent/core"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// peer is one connection, and so one process.
type peer struct {
	server   *Server
	conn     *connection
	pid, uid uint32
	since    time.Time
	misses   *rate.Limiter
	// ctx ends with the connection.
	ctx    context.Context
	hangUp context.CancelFunc

	// Server.mu guards the rest.

	// memory is nil before the hello, and after forget.
	memory      *memory
	labels      rdma.Labels
	clockOffset time.Duration
	// identity is read only for a process that has unconfirmed QPs.
	identity identity
	claims   map[uint32]*claim // by slot
	// connected is set from the hello until the connection ends. The claims outlast that: the library still obeys
	// its memory, and a process that exits closes its socket some time before its QPs are gone.
	connected bool
	// early is set if it has named a device that was not known. It is asked to start again when one is found.
	early     bool
	stopWatch func()
}

func (p *peer) serve() {
	defer context.AfterFunc(p.ctx, p.conn.shut)()
	err := p.greet()
	for err == nil {
		var r report
		r, err = p.conn.readReport()
		if err == nil {
			err = p.hear(&r)
		}
	}
	if p.ctx.Err() == nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		p.server.complain("closed a pacer's connection", "pid", p.pid, "uid", p.uid, "error", err)
	}
	p.conn.shut()
	p.hangUp()

	s := p.server
	s.mu.Lock()
	p.connected = false
	hadQPs := len(p.claims) > 0
	if !hadQPs || s.ctx.Err() != nil {
		p.forget()
	}
	for _, c := range p.claims {
		c.abandonTurn()
	}
	s.mu.Unlock()
	if a := s.attachedAgent(); a != nil && hadQPs {
		a.List()
	}
}

func (p *peer) greet() error {
	message, memory, err := p.conn.readHello(p.ctx, &p.server.greeting)
	if err != nil {
		return err
	}
	text, err := parseHello(message)
	var stopWatch func()
	if err == nil {
		// A child could keep the connection open until another's process has the PID.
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
func (p *peer) now() time.Duration { return monotonic() + p.clockOffset }

// expiryAfter is when the library is to end a limit that has so long to live, or 0 for never.
func (p *peer) expiryAfter(life time.Duration) uint64 {
	if life <= 0 {
		return 0
	}
	return uint64(p.now()+expiryGrace) + uint64(life)
}

// forget lets go of all that the peer has. It needs Server.mu.
func (p *peer) forget() {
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
	if i := slices.Index(s.peers[p.pid], p); i >= 0 {
		s.peerCount--
		s.peers[p.pid] = slices.Delete(s.peers[p.pid], i, i+1)
		if len(s.peers[p.pid]) == 0 {
			delete(s.peers, p.pid)
		}
	}
}

// hear takes in one report. An error ends the connection, and the library then reports everything again.
func (p *peer) hear(r *report) error {
	s := p.server
	s.mu.Lock()
	c := p.claims[r.Slot]
	d := s.devices[r.device()]
	var gone *claim
	if c != nil && (c.last.Birth != r.Birth || c.last.QPN != r.QPN || c.device != d) {
		gone = c
		c = nil
		gone.end(r.LastBytes)
	}
	var last report
	var open *turn
	if c != nil {
		last = c.last
		open = c.turn
		c.turn = nil
		c.update(r)
	}
	p.early = p.early || d == nil && r.Birth != 0
	s.mu.Unlock()

	a := s.attachedAgent()
	if gone != nil && a != nil {
		a.Destroyed(gone.device.name, gone.key)
	}
	// A listing covers a QP until it leaves RESET, and the kernel cannot be asked for it before.
	if r.Birth == 0 || d == nil || c == nil && r.state() == rdma.Reset {
		return p.answer(r, 0)
	}
	if open != nil {
		last = open.finish(last, r)
	}

	verb := r.modify()
	asks := r.Question != 0 && (verb.Limit != nil || verb.State == rdma.RTS || verb.State == rules.TraitsOf(d.Describe().Driver).FirstState)
	if c == nil || asks || r.State != last.State || r.Unseen != last.Unseen {
		var err error
		c, err = p.confirm(d, r, asks)
		if err != nil {
			return err
		} else if c == nil {
			return errors.Join(p.answer(r, 0), p.misses.Wait(p.ctx))
		}
	}
	if own := r.Own.limit(); own != nil && r.Own.Count != last.Own.Count {
		c.tellOwnLimit(*own)
	}
	switch {
	case asks:
		c.startTurn(r)
	case r.Question != 0 && verb == rdma.Modify{}:
		c.settle()
		fallthrough
	default:
		return p.answer(r, 0)
	}
	return nil
}

// confirm asks the kernel about a reported QP, and tells the agent. It returns nil unless the QP is this process's.
func (p *peer) confirm(d *device, r *report, asks bool) (*claim, error) {
	described := d.Describe()
	if described.QPsUnlisted {
		return p.believe(d, r, false)
	}
	found, err := d.Find(r.QPN)
	gone := errors.Is(err, core.ErrGone)
	switch {
	case r.DEVX != 0 && gone:
		return p.believe(d, r, false)
	case r.DEVX != 0 || err != nil && !gone: // the driver was asked in vain
		if err := p.misses.Wait(p.ctx); err != nil {
			return nil, err
		}
		return p.believe(d, r, r.DEVX != 0)
	case gone || found.PID != p.pid:
		return nil, nil
	}
	if asks && r.Next.Peer != 0 && found.State == rdma.Init {
		found.Birth = d.BirthWith(r.QPN, r.Next.Peer)
	}

	s := p.server
	s.mu.Lock()
	if err := p.ctx.Err(); err != nil {
		s.mu.Unlock()
		return nil, err
	}
	c := p.claims[r.Slot]
	if c != nil && c.key.QPN != r.QPN { // it has had a spare number
		c.remove()
		c = nil
	}
	if c == nil {
		c = newClaim(p, d, r, r.QPN)
	}
	c.setUnconfirmed(false)
	c.key = found.Key()
	c.confirmedAt = time.Now()
	c.describe(&described, &found)
	s.mu.Unlock()
	if a := s.attachedAgent(); a != nil {
		a.Seen(d.name, found)
	}
	return c, nil
}

// answer does nothing for a report that asks nothing.
func (p *peer) answer(r *report, kbps uint32) error {
	if r.Question == 0 {
		return nil
	}
	return p.conn.write(answer{r.Slot, r.Question, kbps})
}
