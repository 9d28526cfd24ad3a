package vm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
)

const (
	// plain has no shaper. paced accepts rates from 8Mbps to 100Gbps on RC QPs, and slows nothing.
	plain, paced = "rxe0", "rxe1"
	// patience is longer than other tests', because the machine may be emulated.
	patience     = 90 * time.Second
	pollInterval = 200 * time.Millisecond
)

// The guest's users.
const (
	root  = 0
	alice = 61001
	bob   = 61002
)

// process is a child in a process group of its own, which is killed when the test ends.
type process struct {
	*exec.Cmd
	t      *testing.T
	log    string
	exited chan struct{}
	err    error // valid once exited is closed
}

// start runs a command as a user. If the test fails, it shows what the command printed.
func start(t *testing.T, user uint32, command ...string) *process {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	testrig.Check(t, err)
	defer log.Close()
	p := &process{Cmd: exec.Command(command[0], command[1:]...), t: t, log: log.Name(), exited: make(chan struct{})}
	p.Stdout = log
	p.Stderr = log
	p.Dir = "/"
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: &syscall.Credential{Uid: user, Gid: user}}
	testrig.Check(t, p.Start())
	go func() {
		p.err = p.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if output := p.output(); t.Failed() {
			t.Logf("%s:\n%s", strings.Join(command, " "), output[max(0, len(output)-4000):])
		}
	})
	return p
}

// run returns the output of a command that must succeed.
func run(t *testing.T, command ...string) string {
	t.Helper()
	return start(t, root, command...).wait()
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log) // start made it
	return string(text)
}

// signal reaches the process's children too.
func (p *process) signal(signal syscall.Signal) {
	_ = syscall.Kill(-p.Process.Pid, signal) // fails only if all have gone
}

// kill is kill -9. It returns once the process has gone.
func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// result waits for the process to end, and says how it did.
func (p *process) result() error {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s did not end", p.Args[0])
	}
	return p.err
}

// wait returns the output of a process that must succeed.
func (p *process) wait() string {
	p.t.Helper()
	if err := p.result(); err != nil {
		p.t.Fatalf("%s: %v", p.Args[0], err)
	}
	return p.output()
}

// says waits until the process has printed a text.
func (p *process) says(text string) {
	p.t.Helper()
	await.Within(p.t, patience, func() error {
		if !strings.Contains(p.output(), text) {
			return fmt.Errorf("%s has not printed %q", p.Args[0], text)
		}
		return nil
	})
}
