//go:build !linux

package postgres

import (
	"errors"
	"syscall"
)

// diesWithParent is false, as there is no parent-death signal. The next Start stops a server whose parent was killed.
const diesWithParent = false

func processAttributes() (*syscall.SysProcAttr, error) {
	if isRoot() {
		return nil, errors.New("PostgreSQL does not run as root: start as an ordinary user")
	}
	return &syscall.SysProcAttr{Setpgid: true}, nil
}
