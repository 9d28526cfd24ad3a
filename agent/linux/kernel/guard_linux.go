package kernel

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// guard is the loaded program of guardprogram_linux.go, with its tables. The kernel removes it when this process ends.
type guard struct {
	link                link.Link
	files, holds, verbs *ebpf.Map
	// questions numbers the calls to identify.
	questions atomic.Uint64
}

// These have the layouts that the program gives them.
type (
	qpKey    struct{ File, Handle uint64 }
	seenVerb struct{ At, Command uint64 }
)

var theGuard = sync.OnceValues(loadGuard)

func (*system) Guard() error {
	_, err := theGuard()
	return err
}

func loadGuard() (*guard, error) {
	g := &guard{}
	if err := g.makeTables(); err != nil {
		return nil, err
	}
	if skipsBusyPrograms() {
		return nil, errors.New("this kernel skips a program while another thread waits in it")
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "qpacer_guard", Type: ebpf.LSM, AttachType: ebpf.AttachLSMMac, AttachTo: "file_ioctl", Flags: unix.BPF_F_SLEEPABLE,
		Instructions: g.program(os.Getpid()),
		License:      "Dual MIT/GPL", // Linux runs no other kind at this hook
	})
	if err != nil {
		return nil, err
	}
	defer program.Close() // the link keeps it
	g.link, err = link.AttachLSM(link.LSMOptions{Program: program})
	if err != nil {
		return nil, err
	}
	// A kernel that was booted without the bpf module attaches the program, and never runs it.
	_, err = g.identify(g.files.FD())
	return g, err
}

func (g *guard) makeTables() (err error) {
	g.files, err = ebpf.NewMap(&ebpf.MapSpec{Name: "qpacer_files", Type: ebpf.Hash, KeySize: 8, ValueSize: 8, MaxEntries: 4096})
	if err != nil {
		return err
	}
	g.holds, err = ebpf.NewMap(&ebpf.MapSpec{Name: "qpacer_holds", Type: ebpf.Hash, KeySize: 16, ValueSize: 1, MaxEntries: 4096})
	if err != nil {
		return err
	}
	// Nothing deletes from this table. An entry that is evicted to make room costs its QP one more matching.
	g.verbs, err = ebpf.NewMap(&ebpf.MapSpec{Name: "qpacer_verbs", Type: ebpf.LRUHash, KeySize: 16, ValueSize: 16, MaxEntries: 1 << 16})
	return err
}

// skipsBusyPrograms reports whether the kernel lacks commit 271de525e1d7 of Linux 6.2, which
// distributions have also taken into older kernels. The function that it looks for came with that commit.
func skipsBusyPrograms() bool {
	const linux6_2 = 6<<16 | 2<<8
	if version, _ := features.LinuxVersionCode(); version >= linux6_2 {
		return false
	}
	var function *btf.Func
	types, err := btf.LoadKernelSpec()
	return err != nil || types.TypeByName("__bpf_prog_enter_sleepable_recur", &function) != nil
}

// identify returns the number by which the program knows an open file.
func (g *guard) identify(fd int) (file uint64, err error) {
	question := g.questions.Add(1)
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(fd), identifyIoctl, uintptr(question)) // no driver knows it
	err = g.files.LookupAndDelete(question, &file)
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		err = ErrGuardIdle
	}
	return file, err
}

// key returns the guard, and the key that one of the file's QPs has in the guard's tables.
func (b *borrowed) key(handle uint32) (*guard, qpKey, error) {
	g, err := theGuard()
	if err == nil && b.identity == 0 {
		b.identity, err = g.identify(b.fd)
	}
	return g, qpKey{b.identity, uint64(handle)}, err
}

// barrier makes every processor see a hold before this one reads the owner's last verb.
var barrier atomic.Uint32

func (b *borrowed) Hold(handle uint32) (release func(), err error) {
	g, key, err := b.key(handle)
	if err != nil {
		return nil, fmt.Errorf("hold a QP: %w", err)
	}
	for {
		err := g.holds.Update(key, true, ebpf.UpdateNoExist)
		switch {
		case errors.Is(err, ebpf.ErrKeyExist): // another goroutine has it, through a process that shares the file
			time.Sleep(time.Millisecond)
		case err != nil:
			return nil, fmt.Errorf("hold a QP: %w", err)
		default:
			barrier.Add(1)
			return func() { _ = g.holds.Delete(key) }, nil // cannot fail, as the entry is there
		}
	}
}

func (b *borrowed) LastVerb(handle uint32) (Verb, error) {
	var seen seenVerb
	g, key, err := b.key(handle)
	if err == nil {
		err = g.verbs.Lookup(key, &seen)
	}
	verb := Verb{Stamp: Stamp{File: key.File, At: seen.At}, Destroy: seen.Command == commandDestroyQP}
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		return verb, nil
	}
	var now unix.Timespec
	err = errors.Join(err, unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	verb.Began = time.Now().Add(time.Duration(int64(seen.At) - now.Nano()))
	return verb, err
}
