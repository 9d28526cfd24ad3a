package kernel

import (
	"os"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

func (*system) Guard() error {
	_, err := guard()
	return err
}

// guard keeps the program's link for as long as this process lives. The kernel removes it then.
var guard = sync.OnceValues(func() (link.Link, error) {
	attached, err := attachGuard()
	if err != nil {
		return nil, err
	}
	return attached, tryGuard()
})

func attachGuard() (link.Link, error) {
	holds, err := ebpf.NewMap(&ebpf.MapSpec{Name: "qpacer_holds", Type: ebpf.Hash, KeySize: keyBytes, ValueSize: 8, MaxEntries: 4096})
	if err != nil {
		return nil, err
	}
	defer holds.Close() // the program keeps its maps, and the link its program
	// A destroy's entry may never be deleted, so the oldest make room.
	destroys, err := ebpf.NewMap(&ebpf.MapSpec{Name: "qpacer_destroys", Type: ebpf.LRUHash, KeySize: keyBytes, ValueSize: 8, MaxEntries: 1 << 16})
	if err != nil {
		return nil, err
	}
	defer destroys.Close()
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "qpacer_guard", Type: ebpf.LSM, AttachType: ebpf.AttachLSMMac, AttachTo: "file_ioctl", Flags: unix.BPF_F_SLEEPABLE,
		Instructions: guardProgram(os.Getpid(), table(holds.FD()), table(destroys.FD())),
		License:      "Dual MIT/GPL", // Linux runs no other kind at this hook
	})
	if err != nil {
		return nil, err
	}
	defer program.Close()
	return link.AttachLSM(link.LSMOptions{Program: program})
}

// tryGuard is needed as a kernel that was booted without the bpf module attaches the program, and never runs it.
func tryGuard() error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	release, err := borrowed(null.Fd()).Hold(0)
	if err == nil {
		release()
	}
	return err
}

func (b borrowed) Hold(handle uint32) (release func(), err error) {
	ask := func(request uintptr) unix.Errno {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(b), request, uintptr(handle))
		return errno
	}
	for {
		switch errno := ask(holdIoctl); errno {
		case granted:
			return func() { _ = ask(releaseIoctl) }, nil
		case unix.EAGAIN: // another goroutine holds it, through a process that shares the file
			time.Sleep(time.Millisecond)
		case unix.ENOTTY:
			return nil, ErrGuardIdle
		default:
			return nil, errno
		}
	}
}
