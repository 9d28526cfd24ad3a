package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// initCluster builds the cluster under another name, so that an interrupted run leaves no half-made one.
func (s *Server) initCluster(ctx context.Context) error {
	busy, err := s.dir.awaitIdle(ctx)
	if err != nil {
		return err
	}
	defer unlock(busy)

	draft := s.dir.dataDir() + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	if err := mkdirForServer(draft); err != nil {
		return err
	}

	args := []string{
		"--username", superuser, "--encoding", "UTF8", "--locale", "C",
		"--auth-local", "trust", "--auth-host", "scram-sha-256",
	}
	if slices.Contains(s.settings, "fsync=off") {
		args = append(args, "--no-sync")
	}
	p, err := spawn(s.Bin("initdb"), args, nil, []sharedDir{{"-D", draft}}, busy, s.dir.logPath())
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return errors.Join(ctx.Err(), p.stop(syscall.SIGINT))
	case <-p.exited:
	}
	if p.err != nil {
		return s.failure("initdb failed", p)
	}

	// The rename survives a crash only once its directory is flushed.
	if err := os.Rename(draft, s.dir.dataDir()); err != nil {
		return err
	}
	parent, err := os.Open(s.dir.path)
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Sync()
}

// launch starts the postmaster and waits until it accepts connections, as pg_ctl does.
func (s *Server) launch(ctx context.Context) error {
	busy, err := s.dir.awaitIdle(ctx)
	if err != nil {
		return err
	}
	defer busy.Close() // not unlock: the server keeps the lock

	dirs := []sharedDir{{"-D", s.dir.dataDir()}, {"-k", s.dir.socketDir()}}
	p, err := spawn(s.Bin("postgres"), s.serverArgs(), s.env, dirs, busy, s.dir.logPath())
	if err != nil {
		return err
	}

	for {
		status := s.dir.readPIDFile()
		if status.pid == p.Pid && status.ready {
			s.process = p
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), p.stop(syscall.SIGINT))
		case <-p.exited:
			return s.failure("PostgreSQL did not start", p)
		case <-time.After(pollInterval):
		}
	}
}

func (s *Server) serverArgs() []string {
	listen := ""
	if s.password != "" {
		listen = loopback
	}
	defaults := []string{
		"listen_addresses=" + listen,
		"port=" + strconv.Itoa(s.port),
		"timezone=UTC",
		"logging_collector=off",
		"log_checkpoints=off", // nothing rotates the log, so keep it quiet
	}
	var args []string
	for _, setting := range slices.Concat(defaults, s.settings) {
		args = append(args, "-c", setting)
	}
	return args
}

// failure explains the exit of p with what it wrote to the log, on one line as the terminal shows errors.
func (s *Server) failure(what string, p *process) error {
	const maxQuoted = 4096
	var output []byte
	if log, err := os.Open(s.dir.logPath()); err == nil {
		defer log.Close()
		output, _ = io.ReadAll(io.NewSectionReader(log, p.logStart, maxQuoted))
	}
	return fmt.Errorf("%s; %s says: %s", what, s.dir.logPath(), strings.Join(strings.Fields(string(output)), " "))
}
