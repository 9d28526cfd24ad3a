package linux

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// LockFileDefault is the same for every agent of a machine, whatever its other settings.
const LockFileDefault = "/run/qpacer/agent.lock"

// MakeFolderOf makes a file's folder if it is missing. Every user can look into it, whatever the umask, as jobs
// must reach the pacer's socket.
func MakeFolderOf(path string) error {
	dir := filepath.Dir(path)
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// Lock makes this the machine's only agent that enforces, until the result is closed or the process ends.
// Two would each take the other's limits for the applications' own.
func Lock(path string) (io.Closer, error) {
	if err := MakeFolderOf(path); err != nil {
		return nil, fmt.Errorf("%w: run as root, or make that folder for the agent's user", err)
	}
	// The file is private, because whoever can open it can hold the lock.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := takeLock(file); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// takeLock locks a file, and writes this process's PID into it for the next agent's message.
func takeLock(file *os.File) error {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		holder, _ := io.ReadAll(io.LimitReader(file, 20)) // only for the message
		return fmt.Errorf("another qpacer agent is already enforcing on this host (PID %s holds %s): stop it first", holder, file.Name())
	}
	if err != nil {
		return err
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	_, err = fmt.Fprint(file, os.Getpid())
	return err
}
