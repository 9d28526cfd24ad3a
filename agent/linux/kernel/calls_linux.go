package kernel

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"qpacer/agent/linux/foreign"
	"qpacer/agent/linux/owner"
)

// system is the Calls of the running kernel.
type system struct {
	// idle holds netlink sockets for reuse. Each call has one to itself, so a slow device delays no other.
	idle chan *netlink.Conn
	// returning bounds the threads that close files which were borrowed by mistake.
	returning foreign.Gate
}

// System returns the calls of the running kernel.
func System() Calls { return &system{idle: make(chan *netlink.Conn, 4)} }

func (s *system) Netlink(request netlink.Message) (answer []netlink.Message, err error) {
	var conn *netlink.Conn
	select {
	case conn = <-s.idle:
	default:
		// 32 KiB is the most that the kernel puts in one part of a listing.
		conn, err = netlink.Dial(unix.NETLINK_RDMA, &netlink.Config{MessageBufferSize: 32 << 10})
		if err != nil {
			return nil, err
		}
	}

	answer, err = conn.Execute(request)
	if err == nil || errors.Is(err, unix.ENOENT) { // after any other error, part of an answer may be left unread
		select {
		case s.idle <- conn:
			return answer, err
		default:
		}
	}
	conn.Close()
	return answer, err
}

func (*system) Descriptors(pid int, device uint64) ([]Descriptor, error) {
	dir, err := os.Open("/proc/" + strconv.Itoa(pid) + "/fd")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	var found []Descriptor
	var refusal error
	allowed := false
	for _, name := range names {
		matches, err := isDevice(int(dir.Fd()), name, device)
		if err == nil {
			allowed = true
		} else if errors.Is(err, os.ErrPermission) {
			refusal = err
		}
		fd, err := strconv.Atoi(name)
		if matches && err == nil {
			found = append(found, Descriptor{PID: pid, FD: fd})
		}
	}
	// One refusal may be a file system's own. Refusal of all is about the process.
	if !allowed {
		return nil, refusal
	}
	return found, nil
}

// isDevice goes by number, as a container may have a device under any name. It uses what the kernel
// has cached, so a file on a dead network mount does not hang it.
func isDevice(dirFD int, name string, device uint64) (bool, error) {
	var stat unix.Statx_t
	err := unix.Statx(dirFD, name, unix.AT_STATX_DONT_SYNC|unix.AT_EMPTY_PATH, unix.STATX_TYPE, &stat)
	if err != nil {
		return false, err
	}
	isCharDevice := stat.Mode&unix.S_IFMT == unix.S_IFCHR
	return isCharDevice && unix.Mkdev(stat.Rdev_major, stat.Rdev_minor) == device, nil
}

func (*system) SameFile(a, b Descriptor) bool {
	const kcmpFile = 0
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a.PID), uintptr(b.PID), kcmpFile, uintptr(a.FD), uintptr(b.FD), 0)
	return errno == 0 && order == 0
}

func (s *system) Borrow(d Descriptor, device uint64) (File, error) {
	if s.returning.Full(func() string { return userOf(d.PID) }) {
		return nil, errors.New("its user has lent files that cannot be closed")
	}
	process, err := unix.PidfdOpen(d.PID, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	defer unix.Close(process)
	fd, err := unix.PidfdGetfd(process, d.FD, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_getfd", err)
	}
	// The owner may have closed the descriptor since it was listed, and opened something else.
	matches, _ := isDevice(fd, "", device)
	if !matches {
		go s.giveBack(fd, userOf(d.PID))
		return nil, unix.EBADF
	}
	return &borrowed{fd: fd}, nil
}

// giveBack closes a file that a user may have chosen for its blocking.
func (s *system) giveBack(fd int, user string) {
	leave, _ := s.returning.Enter(context.Background(), user) // fails only when the context ends
	defer leave()
	foreign.Close(func() error { return unix.Close(fd) })
}

// userOf returns "" for a process that has gone.
func userOf(pid int) string {
	found, _ := owner.Reader{}.Read(pid)
	return found.Labels[owner.User]
}

// borrowed is another process's file, as a bare descriptor. An os.File might change flags that the owner shares, such as O_NONBLOCK.
type borrowed struct {
	fd int
	// identity is 0 until the guard has been asked for it.
	identity uint64
}

func (b *borrowed) Close() error { return unix.Close(b.fd) }

// The layout of an ioctl, from rdma/rdma_user_ioctl_cmds.h.
const (
	verbsIoctl         = 0xc0181b01 // _IOWR(0x1b, 1, struct ib_uverbs_ioctl_hdr)
	headerBytes        = 24
	attributeBytes     = 16
	attributeMandatory = 1
	inlineBytes        = 8
)

func (b *borrowed) Ioctl(driverID uint32, method uint16, attributes ...Attribute) error {
	var pinned runtime.Pinner
	defer pinned.Unpin()
	native := binary.NativeEndian
	call := make([]byte, headerBytes+attributeBytes*len(attributes))
	native.PutUint16(call[0:], uint16(len(call)))
	native.PutUint16(call[4:], method) // of object 0, the device
	native.PutUint16(call[6:], uint16(len(attributes)))
	native.PutUint32(call[16:], driverID)
	for i, a := range attributes {
		slot := call[headerBytes+attributeBytes*i:]
		native.PutUint16(slot[0:], a.ID)
		native.PutUint16(slot[2:], uint16(len(a.Data)))
		native.PutUint16(slot[4:], attributeMandatory)
		if !a.Output && len(a.Data) <= inlineBytes {
			copy(slot[8:], a.Data)
			continue
		}
		pinned.Pin(&a.Data[0])
		native.PutUint64(slot[8:], uint64(uintptr(unsafe.Pointer(&a.Data[0]))))
	}

	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(b.fd), verbsIoctl, uintptr(unsafe.Pointer(&call[0])))
	if errno != 0 {
		return errno
	}
	return nil
}
