package rig

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chunkBytes = 32 << 10
	// chunksInFlight bounds what a direction holds. Past it the sender blocks, as on a full TCP window.
	chunksInFlight = 256
)

// Proxy forwards TCP connections from a loopback port, and breaks them as a network would. Its
// methods are safe for concurrent use.
type Proxy struct {
	listener       *net.TCPListener
	sent, received atomic.Int64
	workers        sync.WaitGroup

	mu     sync.Mutex
	target string
	delay  time.Duration
	// flowing is closed unless the proxy is silent.
	flowing chan struct{}
	// alive ends with every present connection, and stays ended while the proxy is cut.
	alive context.Context
	cut   context.CancelFunc
}

// NewProxy starts passing connections to HOST:PORT.
func NewProxy(target string) (*Proxy, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, flowing: make(chan struct{})}
	p.alive, p.cut = context.WithCancel(context.Background())
	p.Pass()
	p.workers.Go(p.accept)
	return p, nil
}

// Address is the HOST:PORT to connect to.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// URL is Address with http://.
func (p *Proxy) URL() string { return "http://" + p.Address() }

// Bytes returns how much has been delivered to the target, and back from it.
func (p *Proxy) Bytes() (sent, received int64) { return p.sent.Load(), p.received.Load() }

// Retarget sends new connections to another HOST:PORT.
func (p *Proxy) Retarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Pass ends every fault. What Silence held is delivered, however late.
func (p *Proxy) Pass() { p.Delay(0) }

// Delay passes bytes, each this long after it came.
func (p *Proxy) Delay(delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = delay
	if p.alive.Err() != nil {
		p.alive, p.cut = context.WithCancel(context.Background())
	}
	if !isClosed(p.flowing) {
		close(p.flowing)
	}
}

// Silence holds all bytes, new connections and closes. Neither end is told.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isClosed(p.flowing) {
		p.flowing = make(chan struct{})
	}
}

// Cut resets every connection, and each new one until Pass. What they held is lost.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Close cuts the proxy for good.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
	p.workers.Wait()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (p *Proxy) accept() {
	for {
		near, err := p.listener.AcceptTCP()
		if err != nil {
			return
		}
		p.mu.Lock()
		alive := p.alive
		p.mu.Unlock()
		p.workers.Go(func() { p.forward(alive, near) })
	}
}

// forward connects a client, near, to the target, far, until both directions have ended or the proxy is cut.
func (p *Proxy) forward(alive context.Context, near *net.TCPConn) {
	defer near.Close()
	stopWatchingNear := resetOnEnd(alive, near)
	defer stopWatchingNear()

	if !p.awaitDelivery(alive, time.Now()) {
		return
	}
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	dialled, err := new(net.Dialer).DialContext(alive, "tcp", target)
	if err != nil {
		return
	}
	far := dialled.(*net.TCPConn)
	defer far.Close()
	stopWatchingFar := resetOnEnd(alive, far)
	defer stopWatchingFar()

	var directions sync.WaitGroup
	directions.Go(func() { p.pump(alive, near, far, &p.sent) })
	directions.Go(func() { p.pump(alive, far, near, &p.received) })
	directions.Wait()
}

// resetOnEnd closes a connection with a TCP reset when ctx ends.
func resetOnEnd(ctx context.Context, conn *net.TCPConn) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		_ = conn.SetLinger(0)
		_ = conn.Close()
	})
}

// chunk is what one read gave.
type chunk struct {
	data []byte
	err  error
	at   time.Time
}

// readChunks reads ahead of the delivery, so that each chunk has the time at which it came. The last chunk has an error.
func readChunks(from *net.TCPConn, chunks chan<- chunk) {
	defer close(chunks)
	buffer := make([]byte, chunkBytes)
	for {
		n, err := from.Read(buffer)
		chunks <- chunk{data: bytes.Clone(buffer[:n]), err: err, at: time.Now()}
		if err != nil {
			return
		}
	}
}

// pump carries one direction's bytes, and then its close.
func (p *Proxy) pump(alive context.Context, from, to *net.TCPConn, count *atomic.Int64) {
	chunks := make(chan chunk, chunksInFlight)
	go readChunks(from, chunks)
	for c := range chunks {
		if !p.awaitDelivery(alive, c.at) {
			continue // both ends are being reset, which ends the reader
		}
		n, err := to.Write(c.data)
		count.Add(int64(n))
		switch {
		case err != nil:
			_ = from.CloseRead() // what the other direction still holds is delivered before the close
		case errors.Is(c.err, io.EOF):
			_ = to.CloseWrite()
		case c.err != nil:
			_ = to.Close()
		}
	}
}

// awaitDelivery waits until what came at some time may go on. It is false if the proxy is cut first.
func (p *Proxy) awaitDelivery(alive context.Context, came time.Time) bool {
	p.mu.Lock()
	delay := p.delay
	flowing := p.flowing
	p.mu.Unlock()
	if delay > 0 {
		select {
		case <-time.After(time.Until(came.Add(delay))):
		case <-alive.Done():
		}
	}
	select {
	case <-flowing:
	case <-alive.Done():
	}
	return alive.Err() == nil
}
