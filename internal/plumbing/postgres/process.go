package postgres

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

const (
	nobody        = 65534 // the uid and gid that stand in for root
	descriptorDir = "/proc/self/fd/"
)

func isRoot() bool { return os.Geteuid() == 0 }

func serverUID() int {
	if isRoot() {
		return nobody
	}
	return os.Geteuid()
}

// mkdirForServer makes a directory that only the user who runs PostgreSQL can enter.
func mkdirForServer(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	if !isRoot() {
		return nil
	}
	return os.Lchown(path, nobody, nobody)
}

// sharedDir is a directory that a child is told of with a flag.
type sharedDir struct{ flag, path string }

// process is a running initdb or postmaster.
type process struct {
	*os.Process
	logStart int64 // where its output begins in the log
	exited   chan struct{}
	err      error // valid once exited is closed
}

// spawn starts one of PostgreSQL's programs, which inherits the lock on busy.
//
// For root, the child gets each of dirs as an open descriptor and names it through /proc. That
// reaches the directory without search permission on its parents, such as root's home, and grants
// nothing else.
func spawn(program string, args, env []string, dirs []sharedDir, busy *os.File, logPath string) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{exited: make(chan struct{})}
	p.logStart, err = log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}

	cmd := exec.Command(program, args...)
	cmd.Dir = "/"
	cmd.Env = append(childEnv(), env...)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{busy}
	cmd.SysProcAttr, err = processAttributes()
	if err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		if isRoot() {
			file, err := os.Open(dir.path)
			if err != nil {
				return nil, err
			}
			defer file.Close()
			const firstExtraFile = 3
			dir.path = descriptorDir + strconv.Itoa(firstExtraFile+len(cmd.ExtraFiles))
			cmd.ExtraFiles = append(cmd.ExtraFiles, file)
		}
		cmd.Args = append(cmd.Args, dir.flag, dir.path)
	}

	err = p.start(cmd)
	if errors.Is(err, fs.ErrPermission) && isRoot() {
		return nil, fmt.Errorf("%w: PostgreSQL does not run as root, so install it where uid %d can "+
			"reach it, or start as an ordinary user", err, nobody)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// start runs the command, and closes p.exited when it has ended.
func (p *process) start(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		// The parent-death signal fires when the forking thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		p.Process = cmd.Process
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	return <-started
}

// stop sends signal and waits for the exit. To the postmaster, SIGINT is a fast shutdown and SIGQUIT
// an immediate one.
func (p *process) stop(signal syscall.Signal) error {
	err := p.Signal(signal)
	if err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("stop PostgreSQL: %w", err)
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		_ = p.Kill() // it may have gone by now
		<-p.exited
		return fmt.Errorf("PostgreSQL did not stop within %v and was killed; it recovers at its next start", stopTimeout)
	}
}

// childEnv keeps our secrets, and PG* settings meant for another server, from the child.
func childEnv() []string {
	env := []string{"LC_ALL=C"}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}
