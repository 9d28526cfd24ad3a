//go:build !linux

package pacer

import (
	"errors"
	"net"
	"time"
)

func identify(*net.UnixConn) (pid, uid uint32, err error) { return 0, 0, errors.ErrUnsupported }
func watchExit(uint32, func()) (stop func(), err error)   { return nil, errors.ErrUnsupported }
func peek(*net.UnixConn, []byte) (int, bool, error)       { return 0, false, errors.ErrUnsupported }
func peekMemory(*net.UnixConn, func()) (*memory, error)   { return nil, errors.ErrUnsupported }
func unmapMemory(*memory)                                 {}
func monotonic() time.Duration                            { return 0 }
func clockOffset(string) time.Duration                    { return 0 }
