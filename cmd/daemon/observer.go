package daemon

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"qpacer/rdma"
)

// takeObserversDir returns the directory for the totals of a read-only agent, and holds it until the lock is closed.
// It is apart from the files of an agent that enforces, which may run on the same host.
func takeObserversDir(config AgentConfig) (dir string, lock io.Closer, err error) {
	if err := rdma.CheckName(config.Name); err != nil {
		return "", nil, err
	}
	dir = filepath.Join(config.StateDir, "read-only", config.Name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return "", nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return "", nil, errors.Join(errors.New("another agent of this name has the directory"), file.Close())
	}
	return dir, file, nil
}
