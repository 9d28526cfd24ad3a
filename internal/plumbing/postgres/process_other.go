//go:build !linux

package postgres

import (
	"errors"
	"syscall"
)

// Without a parent-death signal, the next Start stops a server whose parent was killed.
const diesWithParent = false

func processAttributes() (*syscall.SysProcAttr, error) {
	if isRoot() {
		return nil, errors.New("PostgreSQL does not run as root: start as an ordinary user")
	}
	return &syscall.SysProcAttr{Setpgid: true}, nil
}
