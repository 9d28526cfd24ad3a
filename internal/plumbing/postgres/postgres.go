// Package postgres runs a private PostgreSQL from the binaries installed on the machine.
//
// In the directory it is given, a Server keeps:
//
//	pgdata/        the cluster: UTF8, C locale, PostgreSQL's default durability
//	postgres.log   the server's log
//	postgres.lock  locked by the process that owns the Server
//	postgres.busy  locked for as long as any of PostgreSQL's processes lives
//
// Only the calling user can reach the socket. PostgreSQL refuses to run as root, so for root it runs
// as uid 65534. On Linux it shuts down when its parent dies, however that happens.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	superuser   = "qpacer"
	database    = "qpacer"
	loopback    = "127.0.0.1"
	portDefault = 5432 // without ListenTCP it only names the socket

	pollInterval = 10 * time.Millisecond
	stopTimeout  = time.Minute // for the last checkpoint
)

// An Option changes how Start runs the server.
type Option func(*Server)

// Setting sets one of PostgreSQL's configuration parameters for this run.
func Setting(name, value string) Option {
	return func(s *Server) { s.settings = append(s.settings, name+"="+value) }
}

// Env adds variables, each NAME=VALUE, to the little of the caller's environment that the server gets.
func Env(variables ...string) Option {
	return func(s *Server) { s.env = append(s.env, variables...) }
}

// ListenTCP also listens on 127.0.0.1, on a free port if port is 0. Any local user can reach that
// port, so it takes a generated password. URL then names the port and carries the password.
func ListenTCP(port int) Option {
	return func(s *Server) {
		s.port = port
		s.password = rand.Text()
	}
}

// Server is a private PostgreSQL. Its methods are safe for concurrent use.
type Server struct {
	settings []string // each NAME=VALUE
	env      []string
	port     int
	password string // set if and only if it listens on TCP
	binDir   string
	dir      *directory

	mu      sync.Mutex
	process *process // nil after Crash or Stop
	stopped bool     // set by Stop, after which there is no Restart
}

// Start runs PostgreSQL on the data in dir, creating both if needed, and returns once it accepts
// connections. ctx bounds the start only: the server runs until Stop.
func Start(ctx context.Context, dir string, opts ...Option) (*Server, error) {
	s := &Server{port: portDefault}
	for _, opt := range opts {
		opt(s)
	}
	var err error
	s.dir, err = openDirectory(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// start finds the programs, makes the cluster if there is none, and runs it.
func (s *Server) start(ctx context.Context) error {
	major, err := s.dir.majorVersion()
	if err != nil {
		return err
	}
	s.binDir, err = findBinDir(ctx, binDirCandidates(), major)
	if err != nil {
		return err
	}

	if s.port == 0 {
		s.port, err = freePort()
		if err != nil {
			return err
		}
	}

	hasData := major != 0
	if !hasData {
		if err := s.initCluster(ctx); err != nil {
			return err
		}
	}

	if err := s.launch(ctx); err != nil {
		return err
	}
	if err := s.provision(ctx); err != nil {
		return fmt.Errorf("prepare the private PostgreSQL: %w", err)
	}
	return nil
}

// provision creates the database if it is missing, and sets this run's password. A standby cannot be
// written to, and keeps its primary's password.
func (s *Server) provision(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, s.socketURL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)

	var exists, standby bool
	err = conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1), pg_is_in_recovery()", database).Scan(&exists, &standby)
	if err != nil {
		return err
	}
	if !exists {
		if _, err := conn.Exec(ctx, "CREATE DATABASE "+database); err != nil {
			return err
		}
	}

	if s.password == "" || standby {
		return nil
	}
	// ALTER ROLE takes no parameters. The password is base32, and so needs no escaping.
	_, err = conn.Exec(ctx, "ALTER ROLE "+superuser+" PASSWORD '"+s.password+"'")
	return err
}

// URL connects pgx or libpq to the database "qpacer" as its superuser. Restart does not change it.
func (s *Server) URL() string {
	if s.password == "" {
		return s.socketURL(database)
	}
	return fmt.Sprintf("postgres://%s:%s@%s:%d/%s?sslmode=disable", superuser, s.password, loopback, s.port, database)
}

// socketURL spells out the defaults too, so that PGPORT and PGSSLMODE cannot change them.
func (s *Server) socketURL(name string) string {
	query := url.Values{"host": {s.dir.socketDir()}, "port": {strconv.Itoa(s.port)}, "sslmode": {"disable"}}
	return fmt.Sprintf("postgres://%s@/%s?%s", superuser, name, query.Encode())
}

// Bin returns the path of a program of the server's own version, such as pg_dump.
func (s *Server) Bin(name string) string { return filepath.Join(s.binDir, name) }

// PID returns the id of the postmaster, the parent of PostgreSQL's other processes, or 0 after Crash
// or Stop.
func (s *Server) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		return 0
	}
	return s.process.Pid
}

// Exited is closed when the present postmaster has gone, for whatever reason.
func (s *Server) Exited() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		gone := make(chan struct{})
		close(gone)
		return gone
	}
	return s.process.exited
}

// Crash ends the server with no checkpoint (an immediate shutdown), so that Restart has to recover
// from the write-ahead log.
func (s *Server) Crash() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.halt(syscall.SIGQUIT)
}

// Restart brings the server back at the same URL, first shutting it down cleanly if it is running.
func (s *Server) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return errors.New("the private PostgreSQL was stopped for good")
	}
	if err := s.halt(syscall.SIGINT); err != nil {
		return err
	}
	return s.launch(ctx)
}

// Stop disconnects the clients, shuts the server down cleanly and frees the directory. The data
// stays. Further calls do nothing.
func (s *Server) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil
	}
	s.stopped = true
	err := s.halt(syscall.SIGINT)
	return errors.Join(err, s.dir.close())
}

// halt ends the postmaster with a signal, if it is running. The caller holds s.mu.
func (s *Server) halt(signal syscall.Signal) error {
	p := s.process
	if p == nil {
		return nil
	}
	s.process = nil
	return p.stop(signal)
}

// DefaultDir returns where a server keeps its data by default.
func DefaultDir() (string, error) { return defaultDir(os.Geteuid()) }

func defaultDir(uid int) (string, error) {
	// The XDG specification has a relative path ignored.
	if dataHome := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dataHome) {
		return filepath.Join(dataHome, "qpacer"), nil
	}
	if uid == 0 {
		return "/var/lib/qpacer", nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no default data directory (%w): pass --data-dir", err)
	}
	return filepath.Join(home, ".local", "share", "qpacer"), nil
}

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return 0, fmt.Errorf("find a free port for PostgreSQL: %w", err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
