// Package inventorytest writes what a real RDMA host shows an observer: a sysfs tree, bnxt_re's
// debugfs, and stand-ins for ibv_devinfo and rdma. All of it follows the documented layouts, and
// none of it came from hardware.
package inventorytest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Host is a made-up machine in a temporary directory.
type Host struct {
	// Sysfs is the root of its sysfs, with debugfs at kernel/debug.
	Sysfs string
	// Bin holds its tools. Make it the observer's whole PATH.
	Bin string

	t testing.TB
}

// New makes a host with the given devices, and both tools.
func New(t testing.TB, devices ...Device) *Host {
	t.Helper()
	root := t.TempDir()
	h := &Host{Sysfs: filepath.Join(root, "sys"), Bin: filepath.Join(root, "bin"), t: t}
	h.Set(devices...)
	return h
}

// Set makes these the host's devices, and restores both tools. It replaces one file at a time, so a
// running observer never sees half of one.
func (h *Host) Set(devices ...Device) {
	h.t.Helper()
	var devinfo strings.Builder
	kept := map[string]bool{}
	for _, d := range devices {
		kept[d.Name] = true
		h.writeDevice(d)
		devinfo.WriteString(d.Devinfo())
	}
	present, err := filepath.Glob(h.DevicePath("*"))
	h.check(err)
	for _, path := range present {
		if !kept[filepath.Base(path)] {
			h.check(os.Remove(path))
		}
	}
	h.printingTool("ibv_devinfo", "-v", devinfo.String())
	h.printingTool("rdma", "-j resource show qp", QPListing(devices...))
}

// DevicePath is the path of a device's directory in sysfs, or of a file below it.
func (h *Host) DevicePath(device string, below ...string) string {
	return filepath.Join(h.Sysfs, "class", "infiniband", device, filepath.Join(below...))
}

// Write replaces a file with one line of text.
func (h *Host) Write(path, text string) {
	h.t.Helper()
	h.replace(path, text+"\n", 0o644)
}

// Tool replaces a tool with a shell script, which has only the shell's builtins on its PATH.
func (h *Host) Tool(name, script string) {
	h.t.Helper()
	// A process forked while the script is open for writing would make running it fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	h.replace(filepath.Join(h.Bin, name), "#!/bin/sh\n"+script+"\n", 0o755)
}

// RemoveTool uninstalls a tool.
func (h *Host) RemoveTool(name string) {
	h.t.Helper()
	h.check(os.Remove(filepath.Join(h.Bin, name)))
}

func (h *Host) printingTool(name, arguments, output string) {
	h.Tool(name, fmt.Sprintf("[ \"$*\" = '%s' ] || exit 64\nprintf %%s '%s'", arguments, strings.ReplaceAll(output, "'", `'\''`)))
}

func (h *Host) writeDevice(d Device) {
	function := filepath.Join(h.Sysfs, "devices", "pci0000:00", d.PCIAddress)
	dir := filepath.Join(function, "infiniband", d.Name)
	h.Write(filepath.Join(function, "vendor"), fmt.Sprintf("0x%04x", d.VendorID))
	h.Write(filepath.Join(function, "device"), fmt.Sprintf("0x%04x", d.PartID))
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
		h.Write(filepath.Join(dir, path), text)
	}
	for _, qp := range d.QPs {
		if d.Module == "bnxt_en" {
			h.Write(filepath.Join(h.Sysfs, "kernel", "debug", "bnxt_re", d.PCIAddress, "QPs", fmt.Sprintf("%#x", qp.QPN)), d.debugfs(qp))
		}
	}
	h.link(filepath.Join(function, "driver"), "../../../bus/pci/drivers/"+d.Module)
	h.link(filepath.Join(dir, "device"), "../../../"+d.PCIAddress)
	h.link(h.DevicePath(d.Name), dir)
}

func (h *Host) replace(path, text string, mode fs.FileMode) {
	h.check(os.WriteFile(h.draft(), []byte(text), mode))
	h.publish(path)
}

func (h *Host) link(path, target string) {
	h.check(os.Symlink(target, h.draft()))
	h.publish(path)
}

func (h *Host) draft() string { return filepath.Join(filepath.Dir(h.Sysfs), "draft") }

func (h *Host) publish(path string) {
	h.check(os.MkdirAll(filepath.Dir(path), 0o755))
	h.check(os.Rename(h.draft(), path))
}

func (h *Host) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}
