// Package kernel speaks Linux's RDMA interfaces with no C library: netlink, which lists every QP, and
// the ioctl of a uverbs file, which modifies the QPs of whoever opened that file.
//
// [Calls] is the seam to the system calls. Above it all is portable, and tests put a model there.
package kernel

import "github.com/mdlayher/netlink"

// Calls are the system calls that qpacer makes. They fail with a syscall.Errno, which may be wrapped.
type Calls interface {
	// Netlink sends one request on NETLINK_RDMA, and returns all of its answer.
	Netlink(request netlink.Message) ([]netlink.Message, error)
	// Descriptors lists a process's descriptors of a character device, by its device number.
	Descriptors(pid int, device uint64) ([]Descriptor, error)
	// SameFile reports whether two descriptors are known to share one open file, as after dup or fork.
	SameFile(a, b Descriptor) bool
	// Borrow duplicates a descriptor into this process. It fails with EBADF unless it is of that device.
	Borrow(d Descriptor, device uint64) (File, error)
	// Guard loads the guard, which a File's Hold and LastVerb need, unless that has been tried.
	Guard() error
}

// Descriptor is a file descriptor of another process.
type Descriptor struct{ PID, FD int }

// File is a borrowed uverbs file. While it is open, its owner's QPs and pinned memory outlive the owner.
type File interface {
	// Ioctl makes one RDMA_VERBS_IOCTL on the device object.
	Ioctl(driverID uint32, method uint16, attributes ...Attribute) error
	// Hold makes the owner's modify or destroy of a QP wait until the release. It waits for any other hold on that QP.
	Hold(handle uint32) (release func(), err error)
	LastVerb(handle uint32) (Verb, error)
	Close() error
}

// Attribute is an argument of an ioctl: bytes for the kernel to read, or with Output set, to fill.
type Attribute struct {
	ID     uint16
	Data   []byte
	Output bool
}
