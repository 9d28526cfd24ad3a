//go:build !linux

package rig

import "syscall"

// Only Linux has a parent-death signal.
func childAttributes() *syscall.SysProcAttr { return nil }
