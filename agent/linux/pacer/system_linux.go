package pacer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"qpacer/agent/linux/foreign"
)

// identify asks the kernel who is at the other end of a connection.
func identify(conn *net.UnixConn) (pid, uid uint32, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, 0, err
	}
	var credentials *unix.Ucred
	failed := raw.Control(func(fd uintptr) {
		credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if failed != nil || err != nil {
		return 0, 0, errors.Join(failed, err)
	}
	if credentials.Pid == 0 {
		return 0, credentials.Uid, errors.New("its process is outside the agent's PID namespace")
	}
	return uint32(credentials.Pid), credentials.Uid, nil
}

// watchExit calls exited once the process has exited, unless stop is called first.
func watchExit(pid uint32, exited func()) (stop func(), err error) {
	fd, err := unix.PidfdOpen(int(pid), 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	_ = unix.SetNonblock(fd, true) // so that waiting takes no thread. It cannot fail on an open descriptor
	file := os.NewFile(uintptr(fd), "pidfd")
	raw, _ := file.SyscallConn() // fails only for a nil file
	go func() {
		err := raw.Read(func(fd uintptr) bool {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return ready > 0
		})
		if err == nil { // otherwise stop has closed the file
			exited()
		}
	}()
	return func() { file.Close() }, nil
}

// peekMessage waits for a message and copies it, but leaves it queued. It opens as many of its files as control has room for.
// The size that it returns is the message's own, which may be more than was copied.
func peekMessage(socket *net.UnixConn, message, control []byte) (size, controlBytes, flags int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, 0, 0, err
	}
	failed := raw.Read(func(fd uintptr) (done bool) {
		size, controlBytes, flags, _, err = unix.Recvmsg(int(fd), message, control, unix.MSG_PEEK|unix.MSG_TRUNC|unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	})
	return size, controlBytes, flags, errors.Join(failed, err)
}

// peek looks at the next message, and opens none of its files.
func peek(socket *net.UnixConn, message []byte) (size int, hasFiles bool, err error) {
	size, _, flags, err := peekMessage(socket, message, nil)
	if err == nil && size == 0 {
		err = io.EOF
	}
	return size, flags&unix.MSG_CTRUNC != 0, err
}

// peekMemory maps the one file of the next message. It calls closed once it has let go of the file, which may be later or never.
func peekMemory(socket *net.UnixConn, closed func()) (*memory, error) {
	const descriptorBytes = 4
	control := make([]byte, unix.CmsgLen(descriptorBytes))
	_, controlBytes, flags, err := peekMessage(socket, make([]byte, 1), control)
	if err != nil || controlBytes != len(control) {
		closed()
		return nil, errors.Join(errors.New("its shared memory cannot be opened"), err)
	}
	fd := int(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):]))
	defer func() {
		go func() {
			defer closed()
			foreign.Close(func() error { return unix.Close(fd) })
		}()
	}()
	if flags&unix.MSG_CTRUNC != 0 { // it has more files
		return nil, errNoHello
	}
	return mapMemory(fd)
}

const memoryBytes = unsafe.Sizeof(memory{})

// mapMemory maps a file only if touching it can never raise SIGBUS: it is of full size, it cannot shrink, and it
// is not made of huge pages, which can run out.
func mapMemory(fd int) (*memory, error) {
	if !isSafeToMap(fd) {
		return nil, errors.New("its shared memory is not a sealed memfd of the right size")
	}
	mapped, err := unix.MmapPtr(fd, 0, nil, memoryBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return (*memory)(mapped), nil
}

func isSafeToMap(fd int) bool {
	// Only memory has seals, so asking for them first never waits for a file system.
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return false
	}
	var file unix.Stat_t
	err = unix.Fstat(fd, &file)
	if err != nil || file.Size != int64(memoryBytes) {
		return false
	}
	var system unix.Statfs_t
	err = unix.Fstatfs(fd, &system)
	return err == nil && system.Type == unix.TMPFS_MAGIC
}

func unmapMemory(m *memory) {
	_ = unix.MunmapPtr(unsafe.Pointer(m), memoryBytes) // it is a whole mapping
}

// monotonic reads CLOCK_MONOTONIC, on which a library times an expiry.
func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Linux always has this clock
	return time.Duration(now.Nano())
}

// clockOffset is how far a process's time namespace puts that clock ahead of the machine's.
func clockOffset(pid string) time.Duration {
	text, _ := os.ReadFile("/proc/" + pid + "/timens_offsets") // absent if the kernel has no time namespaces
	var seconds, nanoseconds int64
	_, _ = fmt.Sscan(strings.TrimPrefix(string(text), "monotonic"), &seconds, &nanoseconds)
	return time.Duration(seconds)*time.Second + time.Duration(nanoseconds)
}
