package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ErrInUse is Start's error when another Server has the directory.
var ErrInUse = errors.New("in use by another process")

const (
	// The socket cannot live beside the data or under TMPDIR: its path is limited to 103 bytes on
	// macOS and 107 on Linux.
	runDirParent = "/tmp"
	runDirPrefix = "qpacer-pg-"

	// lockGrace lets an owner that was just killed finish dying.
	lockGrace = time.Second
)

// directory is a locked data directory, with the temporary directory that holds its socket.
type directory struct {
	path string
	// lock is the file postgres.lock. Its content is runDir's name, so that the next owner can clean up after a kill.
	lock *os.File
	// runDir is the temporary directory.
	runDir string
}

// openDirectory creates a data directory if needed, and locks it against other Servers.
func openDirectory(ctx context.Context, path string) (*directory, error) {
	if path == "" {
		return nil, errors.New("the data directory's name is empty")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}

	lock, err := lockFile(ctx, filepath.Join(path, "postgres.lock"), os.O_RDWR, lockGrace)
	if errors.Is(err, ErrInUse) {
		return nil, fmt.Errorf("the data directory %s is %w: stop that one, or use another directory", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}

	d := &directory{path: path, lock: lock}
	if err := d.prepare(ctx); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

// prepare clears away what an earlier owner left behind, and makes a new socket directory.
func (d *directory) prepare(ctx context.Context) error {
	if err := d.checkOwner(); err != nil {
		return err
	}
	busy, err := d.awaitIdle(ctx)
	if err != nil {
		return err
	}
	defer unlock(busy)

	previous, err := io.ReadAll(d.lock)
	if err != nil {
		return err
	}
	if name := filepath.Base(string(previous)); strings.HasPrefix(name, runDirPrefix) {
		_ = os.RemoveAll(filepath.Join(runDirParent, name)) // if it stays, it does no harm
	}

	d.runDir, err = os.MkdirTemp(runDirParent, runDirPrefix)
	if err != nil {
		return fmt.Errorf("create PostgreSQL's socket directory: %w", err)
	}
	if err := d.noteRunDir(filepath.Base(d.runDir)); err != nil {
		return err
	}
	return mkdirForServer(d.socketDir())
}

// noteRunDir replaces the name in the lock file.
func (d *directory) noteRunDir(runDir string) error {
	if err := d.lock.Truncate(0); err != nil {
		return err
	}
	_, err := d.lock.WriteAt([]byte(runDir), 0)
	return err
}

func (d *directory) close() error {
	defer unlock(d.lock)
	if d.runDir == "" {
		return nil
	}
	return errors.Join(os.RemoveAll(d.runDir), d.noteRunDir(""))
}

func (d *directory) dataDir() string { return filepath.Join(d.path, "pgdata") }
func (d *directory) logPath() string { return filepath.Join(d.path, "postgres.log") }
func (d *directory) pidPath() string { return filepath.Join(d.dataDir(), "postmaster.pid") }

// socketDir is nested so that, for root, the path is closed even to others who run as uid 65534.
func (d *directory) socketDir() string { return filepath.Join(d.runDir, "socket") }

// checkOwner refuses data that belongs to another user than PostgreSQL would run as.
func (d *directory) checkOwner() error {
	info, err := os.Stat(d.dataDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	if owner != serverUID() {
		return fmt.Errorf("%s belongs to uid %d, but PostgreSQL would run as uid %d: start as the user "+
			"who made it, or run chown -R %[3]d on it", d.dataDir(), owner, serverUID())
	}
	return nil
}

// majorVersion returns the version of PostgreSQL that wrote the data, or 0 if there is none yet.
func (d *directory) majorVersion() (int, error) {
	if _, err := os.Stat(d.dataDir()); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	text, err := os.ReadFile(filepath.Join(d.dataDir(), "PG_VERSION"))
	if err != nil {
		return 0, fmt.Errorf("%s holds no PostgreSQL data: %w", d.dataDir(), err)
	}
	major, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || major <= 0 {
		return 0, fmt.Errorf("%s holds no usable PostgreSQL data: its PG_VERSION is %q", d.dataDir(), text)
	}
	if major < MinVersion {
		return 0, fmt.Errorf("PostgreSQL %d made %s, and qpacer needs %d or later. No server has stored anything in it: remove it, and start again", major, d.dataDir(), MinVersion)
	}
	return major, nil
}

// awaitIdle waits until no process that a Server started on this directory is left, and returns the
// lock that proves it. A child that inherits the lock keeps it until its last descendant is gone.
func (d *directory) awaitIdle(ctx context.Context) (*os.File, error) {
	path := filepath.Join(d.path, "postgres.busy")
	busy, err := lockFile(ctx, path, os.O_RDONLY, 0)
	if errors.Is(err, ErrInUse) {
		// Where a server outlives a parent that was killed, nothing else will stop it.
		last := d.readPIDFile()
		if last.ours && !diesWithParent {
			_ = syscall.Kill(last.pid, syscall.SIGINT) // it may have gone by now
		}
		busy, err = lockFile(ctx, path, os.O_RDONLY, stopTimeout)
	}
	if err != nil {
		return nil, fmt.Errorf("wait for an earlier PostgreSQL in %s to end: %w", d.dataDir(), err)
	}

	// Remove a stale postmaster.pid. If its process id has been reused, PostgreSQL would take that for a running server.
	if d.readPIDFile().ours {
		if err := os.Remove(d.pidPath()); err != nil {
			unlock(busy)
			return nil, err
		}
	}
	return busy, nil
}

// pidFile is what postmaster.pid says. Its lines are listed in PostgreSQL's utils/pidfile.h.
type pidFile struct {
	pid   int
	ours  bool // started by a Server, not by hand
	ready bool
}

func (d *directory) readPIDFile() pidFile {
	const (
		pidLine    = 0
		socketLine = 4
		statusLine = 7
	)
	text, _ := os.ReadFile(d.pidPath()) // missing or half written until the server is up
	lines := strings.Split(string(text), "\n")
	pid, _ := strconv.Atoi(lines[pidLine])
	if pid <= 0 || len(lines) <= statusLine {
		return pidFile{}
	}

	// A Server's socket is in its temporary directory, which for root is named by a descriptor. See spawn.
	socket := lines[socketLine]
	inRunDir := strings.HasPrefix(socket, filepath.Join(runDirParent, runDirPrefix))
	byDescriptor := strings.HasPrefix(socket, descriptorDir)
	return pidFile{
		pid:   pid,
		ours:  inRunDir || byDescriptor,
		ready: strings.TrimSpace(lines[statusLine]) == "ready",
	}
}

// lockFile opens path and locks it, returning ErrInUse if it is still taken after patience.
func lockFile(ctx context.Context, path string, mode int, patience time.Duration) (*os.File, error) {
	file, err := os.OpenFile(path, mode|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := awaitLock(ctx, file, patience); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// awaitLock polls for a file's lock, as a blocking flock could not be cancelled.
func awaitLock(ctx context.Context, file *os.File, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		taken := errors.Is(err, syscall.EWOULDBLOCK)
		switch {
		case !taken:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case time.Now().After(deadline):
			return ErrInUse
		}
		time.Sleep(pollInterval)
	}
}

// unlock releases a file's lock and closes it. Close alone might not release it, as a child between
// fork and exec holds a copy of the descriptor.
func unlock(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	file.Close()
}
