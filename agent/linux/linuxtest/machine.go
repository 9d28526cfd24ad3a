// Package linuxtest makes up a Linux machine for package linux: sysfs, debugfs and /proc as files, a
// stand-in for ibv_devinfo, and a model of the kernel behind the system calls. All of it follows the
// kernel's source and documented layouts, and none of it came from hardware.
package linuxtest

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"qpacer/agent/linux"
	"qpacer/agent/linux/owner"
	"qpacer/internal/inventory/inventorytest"
)

// Machine is a made-up machine in a temporary directory.
type Machine struct {
	// Root holds its /proc. Sysfs is the root of its sysfs, with debugfs at kernel/debug.
	Root, Sysfs string
	// Bin holds its tools. Make it the agent's whole PATH.
	Bin string

	t testing.TB
	// mu guards the kernel's model: the rest, and all that it leads to.
	mu        sync.Mutex
	cards     []*Card
	processes map[int]*Process
	// lastID is the last of the numbers that serve as cards' indexes, protection domains, start times and stamps.
	lastID uint32
	// calls counts each kind of call. hooks and failures are what Before and Fail have set.
	calls    map[Call]int
	hooks    map[Call]func()
	failures map[Call]error
	// borrowed and holds are what the agent has yet to give back.
	borrowed int
	holds    map[hold]bool
}

// New makes a machine with the given devices, on which the agent has every right.
func New(t testing.TB, devices ...inventorytest.Device) *Machine {
	t.Helper()
	root := t.TempDir()
	m := &Machine{
		Root: root, Sysfs: filepath.Join(root, "sys"), Bin: filepath.Join(root, "bin"), t: t,
		processes: map[int]*Process{}, calls: map[Call]int{}, hooks: map[Call]func(){}, failures: map[Call]error{},
		holds: map[hold]bool{},
	}
	m.Write(m.ProcPath("sys/kernel/osrelease"), "7.0.0")
	m.Write(m.ProcPath("kallsyms"), "0000000000000000 t rdma_restrack_begin_del\t[ib_core]")
	m.Write(m.ProcPath("self/status"), "CapEff:\t000001ffffffffff")
	m.link(m.ProcPath("self/ns/pid"), "pid:[4026531836]")
	m.Start(1, "systemd", 0, "/init.scope")
	m.Set(devices...)
	t.Cleanup(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.borrowed != 0 || len(m.holds) != 0 {
			t.Errorf("%d borrowed files and %d held QPs were not given back", m.borrowed, len(m.holds))
		}
	})
	return m
}

// RemoveListingFix makes the kernel one that a listing can crash.
func (m *Machine) RemoveListingFix() {
	m.Write(m.ProcPath("kallsyms"), "0000000000000000 t rdma_restrack_del\t[ib_core]")
}

// Config is that of an agent on this machine.
func (m *Machine) Config(log *slog.Logger) linux.Config {
	return linux.Config{
		Sysfs: m.Sysfs, Owners: owner.Reader{Root: m.Root, PodLogs: filepath.Join(m.Root, "pods")}, Calls: calls{m},
		ToolTimeout: time.Minute, Log: log,
	}
}

// Set makes these the machine's devices, with the QPs that they come with, and restores ibv_devinfo. It
// replaces one file at a time, so a running agent never sees half of one.
func (m *Machine) Set(devices ...inventorytest.Device) {
	m.t.Helper()
	var devinfo strings.Builder
	kept := map[string]bool{}
	for _, d := range devices {
		kept[d.Name] = true
		m.writeDevice(d)
		devinfo.WriteString(d.Devinfo())
	}
	m.setCards(devices)
	present, err := filepath.Glob(m.DevicePath("*"))
	m.check(err)
	for _, path := range present {
		if !kept[filepath.Base(path)] {
			m.check(os.Remove(path))
		}
	}
	m.Tool("ibv_devinfo", fmt.Sprintf("[ \"$*\" = -v ] || exit 64\nprintf %%s '%s'", devinfo.String()))
}

// ProcPath is the path of a file in /proc.
func (m *Machine) ProcPath(below string) string { return filepath.Join(m.Root, "proc", below) }

// DevicePath is the path of a device's directory in sysfs, or of a file below it.
func (m *Machine) DevicePath(device string, below ...string) string {
	return filepath.Join(m.Sysfs, "class", "infiniband", device, filepath.Join(below...))
}

// Write replaces a file with one line of text.
func (m *Machine) Write(path, text string) {
	m.t.Helper()
	m.replace(path, text+"\n", 0o644)
}

// Tool replaces a tool with a shell script, which has only the shell's builtins on its PATH.
func (m *Machine) Tool(name, script string) {
	m.t.Helper()
	// A process forked while the script is open for writing would make running it fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	m.replace(filepath.Join(m.Bin, name), "#!/bin/sh\n"+script+"\n", 0o755)
}

// RemoveTool uninstalls a tool.
func (m *Machine) RemoveTool(name string) {
	m.t.Helper()
	m.check(os.Remove(filepath.Join(m.Bin, name)))
}

func (m *Machine) writeDevice(d inventorytest.Device) {
	function := filepath.Join(m.Sysfs, "devices", "pci0000:00", d.PCIAddress)
	dir := filepath.Join(function, "infiniband", d.Name)
	m.Write(filepath.Join(function, "vendor"), fmt.Sprintf("0x%04x", d.VendorID))
	m.Write(filepath.Join(function, "device"), fmt.Sprintf("0x%04x", d.PartID))
	files := map[string]string{
		"fw_ver":             d.Firmware,
		"node_guid":          d.GUID,
		"ports/1/state":      "4: ACTIVE",
		"ports/1/link_layer": "Ethernet",
		"ports/1/rate":       "100 Gb/sec (4X EDR)",
	}
	for path, value := range d.Counters {
		files[path] = value
	}
	for path, text := range files {
		m.Write(filepath.Join(dir, path), text)
	}
	m.link(filepath.Join(function, "driver"), "../../../bus/pci/drivers/"+d.Module)
	m.link(filepath.Join(dir, "device"), "../../../"+d.PCIAddress)
	m.link(m.DevicePath(d.Name), dir)
}

func (m *Machine) replace(path, text string, mode fs.FileMode) {
	draft := m.draft()
	m.check(os.WriteFile(draft, []byte(text), mode))
	m.publish(draft, path)
}

func (m *Machine) link(path, target string) {
	draft := m.draft()
	m.check(os.Symlink(target, draft))
	m.publish(draft, path)
}

// draft returns a fresh path, at which a file is made before publish moves it into place.
func (m *Machine) draft() string { return filepath.Join(m.Root, rand.Text()) }

func (m *Machine) publish(draft, path string) {
	m.check(os.MkdirAll(filepath.Dir(path), 0o755))
	m.check(os.Rename(draft, path))
}

func (m *Machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Error(err) // not Fatal: the agent calls the kernel from goroutines of its own
	}
}
