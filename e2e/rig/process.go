package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// pollInterval is how often a starting process is asked whether it is ready.
const pollInterval = 50 * time.Millisecond

// stopTimeout is how long a process gets to shut down before it is killed.
const stopTimeout = 20 * time.Second

// Process is a child that can be stopped and started again. On Linux it dies with its parent. Its
// methods are safe for concurrent use.
type Process struct {
	// Path, Args and Env are those of every run. Nothing else of the parent's environment is passed on.
	Path      string
	Args, Env []string
	// LogFile takes the output of every run.
	LogFile string
	// Ready returns nil once the process serves.
	Ready func(context.Context) error

	mu sync.Mutex
	// last is the present or the latest run, and nil before the first.
	last *run
}

// run is one life of a Process, from a start to its exit.
type run struct {
	*os.Process
	exited chan struct{}
	err    error // valid once exited is closed
}

// Start runs the process, and returns once it is ready. ctx bounds the start only.
func (p *Process) Start(ctx context.Context) error {
	started, err := p.launch()
	if err != nil {
		return err
	}

	var notReady error
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-started.exited:
			return fmt.Errorf("%s ended before it was ready (%s): see %s", p.Path, fmt.Sprint(started.err), p.LogFile)
		case <-ctx.Done():
			p.Kill()
			return fmt.Errorf("%s did not become ready (%w): see %s", p.Path, errors.Join(ctx.Err(), notReady), p.LogFile)
		case <-ticker.C:
		}
		notReady = p.Ready(ctx)
		if notReady == nil {
			return nil
		}
	}
}

// launch starts a run, and does not wait for it to be ready.
func (p *Process) launch() (*run, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last.running() {
		return nil, fmt.Errorf("%s is running already", p.Path)
	}
	log, err := os.OpenFile(p.LogFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(p.Path, p.Args...)
	cmd.Env = append([]string{}, p.Env...)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = childAttributes()

	started := &run{exited: make(chan struct{})}
	launched := make(chan error)
	go func() {
		// The parent-death signal fires when the forking thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started.Process = cmd.Process
		launched <- err
		if err == nil {
			started.err = cmd.Wait()
			close(started.exited)
		}
	}()
	if err := <-launched; err != nil {
		return nil, err
	}
	p.last = started
	return started, nil
}

func (r *run) running() bool {
	if r == nil {
		return false
	}
	select {
	case <-r.exited:
		return false
	default:
		return true
	}
}

// signal returns the run that it signalled, or nil if there is none.
func (p *Process) signal(signal syscall.Signal) *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.last.running() {
		return nil
	}
	_ = p.last.Signal(signal) // fails only if it has just gone
	return p.last
}

// PID returns the process's id, or 0 while it is not running.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.last.running() {
		return 0
	}
	return p.last.Pid
}

// Kill is kill -9. It returns once the process has gone.
func (p *Process) Kill() {
	if killed := p.signal(syscall.SIGKILL); killed != nil {
		<-killed.exited
	}
}

// Stop asks the process to shut down. It fails if that is slow, or ends in an error.
func (p *Process) Stop() error {
	p.Resume()
	stopping := p.signal(syscall.SIGTERM)
	if stopping == nil {
		return nil
	}
	select {
	case <-stopping.exited:
		return stopping.err
	case <-time.After(stopTimeout):
		p.Kill()
		return fmt.Errorf("%s did not stop within %s and was killed: see %s", p.Path, stopTimeout, p.LogFile)
	}
}

// Pause freezes the process with SIGSTOP. Its sockets stay open.
func (p *Process) Pause() { p.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.signal(syscall.SIGCONT) }
