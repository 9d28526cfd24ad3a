package pacer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"qpacer/agent"
	"qpacer/agent/linux"
	"qpacer/agent/linux/foreign"
	"qpacer/agent/linux/owner"
	"qpacer/internal/plumbing/loop"
)

const (
	// maxClients bounds the connections, and maxClientsOfProcess those of one process. A library has one.
	maxClients          = 4096
	maxClientsOfProcess = 4
	// maxSockets bounds the descriptors, with those of connections that have ended and wait to be closed.
	maxSockets = maxClients + 1024
	// Each report of a QP that is not there costs a call to the device. A user may make so many at once, and then so many a second.
	missBurst, missesPerSecond = 4096, 100
	acceptPause                = 100 * time.Millisecond
)

// Server is the socket that libraries connect to. Its methods are safe for concurrent use.
type Server struct {
	listener *net.UnixListener
	log      *slog.Logger
	// complaints keeps a local user from filling the log.
	complaints *rate.Limiter
	ctx        context.Context
	stop       context.CancelFunc
	tasks      sync.WaitGroup
	// attached is closed once agent is set.
	attached chan struct{}
	agent    *agent.Agent
	// greeting bounds the threads that open and close the files of hellos, and closing those that close connections.
	// They are apart, so that a user who has blocked greeting cannot pile up connections.
	greeting, closing foreign.Gate

	// mu guards the rest, the clients and their claims, and the mapping of their memory. It is never held while waiting.
	mu      sync.Mutex
	devices map[string]*device
	clients map[uint32][]*client // by PID, the newest last
	// clientCount <= maxClients, which only tests change.
	clientCount, maxClients int
	// lastSerial is the serial of the newest client.
	lastSerial uint64
	misses     map[uint32]*rate.Limiter // by UID
}

// Listen makes the socket, which any local user may connect to. Nobody is answered until Start.
func Listen(path string, log *slog.Logger) (*Server, error) {
	listener, err := listen(path)
	if err != nil {
		return nil, fmt.Errorf("listen for qpacer run at %s: %w", path, err)
	}
	s := &Server{
		listener:   listener,
		log:        log,
		complaints: rate.NewLimiter(rate.Every(10*time.Second), 10),
		attached:   make(chan struct{}),
		maxClients: maxClients,
		clients:    map[uint32][]*client{},
		misses:     map[uint32]*rate.Limiter{},
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// listen makes a socket that every user may connect to.
func listen(path string) (*net.UnixListener, error) {
	if len(path) > maxSocketPath {
		return nil, fmt.Errorf("a socket's path can have %d bytes at most", maxSocketPath)
	}
	if err := linux.MakeFolderOf(path); err != nil {
		return nil, err
	}
	address := &net.UnixAddr{Net: "unixpacket", Name: path}
	if err := removeStaleSocket(address); err != nil {
		return nil, err
	}

	listener, err := net.ListenUnix(address.Net, address)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// removeStaleSocket removes the socket that a killed agent has left, and fails if an agent is still listening on it.
// It leaves any other file alone, and listening then fails.
func removeStaleSocket(address *net.UnixAddr) error {
	info, err := os.Lstat(address.Name)
	isSocket := err == nil && info.Mode().Type() == fs.ModeSocket
	if !isSocket {
		return nil
	}

	conn, err := net.DialUnix(address.Net, nil, address)
	if err == nil {
		conn.Close()
		return errors.New("another agent is listening there")
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(address.Name) // if this fails, so does listening
	}
	return nil
}

// Start begins to accept connections, after a first call to Wrap. It returns once the processes that are
// running have had time to connect, so that the agent's first listing shows their QPs for what they are.
func (s *Server) Start(ctx context.Context) {
	s.tasks.Go(s.accept)
	loop.Pause(ctx, 2*reconnectEvery)
}

// Attach gives the server its agent. Until then, questions wait.
func (s *Server) Attach(a *agent.Agent) {
	s.agent = a
	close(s.attached)
	s.mu.Lock()
	connected := s.clientCount > 0
	s.mu.Unlock()
	if connected { // some may have connected after the agent's first listing
		a.List()
	}
}

// attachedAgent returns nil before Attach.
func (s *Server) attachedAgent() *agent.Agent {
	select {
	case <-s.attached:
		return s.agent
	default:
		return nil
	}
}

// Close removes the socket. The limits stay in the processes.
func (s *Server) Close() {
	s.stop()
	_ = s.listener.SetDeadline(time.Now()) // wakes accept. It fails only if closed already
	s.tasks.Wait()
	foreign.Close(s.listener.Close) // connections that were not accepted may have files queued
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.devices {
		for _, c := range d.claims {
			c.drop()
		}
	}
}

// complain logs what a local user has caused, at a bounded rate.
func (s *Server) complain(message string, args ...any) {
	if s.ctx.Err() == nil && s.complaints.Allow() {
		s.log.Warn(message, args...)
	}
}

// accept gives each connection a goroutine, until the server is closed.
func (s *Server) accept() {
	sockets := make(chan struct{}, maxSockets)
	for s.ctx.Err() == nil {
		socket, err := s.listener.AcceptUnix()
		if err != nil {
			s.complain("cannot accept a pacer's connection", "error", err)
			loop.Pause(s.ctx, acceptPause)
			continue
		}
		sockets <- struct{}{}

		pid, uid, err := identify(socket)
		conn := &connection{socket: socket, user: owner.Reader{}.Account(uid)}
		var p *client
		if err == nil {
			p, err = s.admit(conn, pid, uid)
		}
		if err != nil {
			s.complain("refused a pacer's connection", "error", err)
		}
		s.tasks.Go(func() {
			if p != nil {
				p.serve()
			}
			conn.close(&s.closing)
			<-sockets
		})
	}
}

// admit registers a connection, within the bounds on their number.
func (s *Server) admit(conn *connection, pid, uid uint32) (*client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.clients[pid]) >= maxClientsOfProcess {
		return nil, fmt.Errorf("process %d has too many", pid)
	}
	if s.clientCount >= s.maxClients {
		madeRoom := s.evict()
		if !madeRoom {
			return nil, fmt.Errorf("%d processes with QPs are connected", s.maxClients)
		}
	}

	if s.misses[uid] == nil {
		s.misses[uid] = rate.NewLimiter(missesPerSecond, missBurst)
	}
	s.lastSerial++
	p := &client{server: s, conn: conn, pid: pid, uid: uid, serial: s.lastSerial, misses: s.misses[uid], claims: map[uint32]*claim{}}
	p.ctx, p.hangUp = context.WithCancel(s.ctx)
	s.clients[pid] = append(s.clients[pid], p)
	s.clientCount++
	return p, nil
}

// evict makes room by ending a connection that has no QP: the oldest, of the user who has the most such connections.
// It reports whether there was one.
func (s *Server) evict() bool {
	idle := map[uint32]int{}
	oldest := map[uint32]*client{}
	var greediest uint32
	for _, clients := range s.clients {
		for _, p := range clients {
			if len(p.claims) > 0 {
				continue
			}
			idle[p.uid]++
			if idle[p.uid] > idle[greediest] {
				greediest = p.uid
			}
			if oldest[p.uid] == nil || p.serial < oldest[p.uid].serial {
				oldest[p.uid] = p
			}
		}
	}

	if p := oldest[greediest]; p != nil {
		p.forget()
	}
	return len(oldest) > 0
}
