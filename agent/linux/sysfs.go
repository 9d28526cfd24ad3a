package linux

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"qpacer/agent/linux/qptable"
	"qpacer/internal/inventory"
	"qpacer/rdma"
)

// deviceDir is a device's directory under class/infiniband.
type deviceDir string

// errSysfs says that it is not known which devices there are.
var errSysfs = errors.New("cannot read sysfs")

// deviceDirs lists the devices that can be observed. Its error tells why there are none, or not all.
func deviceDirs(sysfs string) ([]deviceDir, error) {
	class := filepath.Join(sysfs, "class", "infiniband")
	entries, err := os.ReadDir(class)
	isEmpty := err == nil && len(entries) == 0
	if isEmpty || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("this host has no RDMA devices under %s: load their driver, and they will be picked up", class)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errSysfs, err)
	}
	var dirs []deviceDir
	for _, entry := range entries {
		if inventory.IsSMIName(entry.Name()) {
			continue
		}
		if nameErr := rdma.CheckName(entry.Name()); nameErr != nil {
			err = cmp.Or(err, fmt.Errorf(`rename a device with "rdma dev set": %w`, nameErr))
			continue
		}
		dirs = append(dirs, deviceDir(filepath.Join(class, entry.Name())))
	}
	if len(dirs) > inventory.MaxDevices {
		return dirs[:inventory.MaxDevices], fmt.Errorf("only the first %d of %d devices are observed", inventory.MaxDevices, len(dirs))
	}
	return dirs, err
}

func (d deviceDir) name() string { return filepath.Base(string(d)) }

func (d deviceDir) path(parts ...string) string {
	return filepath.Join(string(d), filepath.Join(parts...))
}

// attribute returns "" for a file that is missing or cannot be read.
func (d deviceDir) attribute(parts ...string) string {
	text, err := os.ReadFile(d.path(parts...))
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(text))
}

// linkName returns the last element of a symbolic link's target, or "".
func (d deviceDir) linkName(parts ...string) string {
	target, err := os.Readlink(d.path(parts...))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// busAddress is the PCI address of a physical or virtual function.
func (d deviceDir) busAddress() string { return d.linkName("device") }

func (d deviceDir) describe() rdma.Device {
	files := inventory.Sysfs{
		Name: d.name(), Firmware: d.attribute("fw_ver"), NodeGUID: d.attribute("node_guid"), Parent: d.attribute("parent"),
		Vendor: d.attribute("device", "vendor"), Part: d.attribute("device", "device"), Module: d.linkName("device", "driver"),
		Ports: map[uint32]inventory.SysfsPort{},
	}
	for port, dir := range d.ports() {
		files.Ports[port] = inventory.SysfsPort{State: d.attribute(dir, "state"), LinkLayer: d.attribute(dir, "link_layer"), Rate: d.attribute(dir, "rate")}
	}
	return files.Describe()
}

// ports returns each port's directory, relative to the device's.
func (d deviceDir) ports() map[uint32]string {
	entries, _ := os.ReadDir(d.path("ports")) // a device that has just gone has none
	ports := make(map[uint32]string, len(entries))
	for _, entry := range entries {
		if port, ok := inventory.ParsePort(entry.Name()); ok {
			ports[port] = filepath.Join("ports", entry.Name())
		}
	}
	return ports
}

// mtu is the most payload that a packet of the first port can carry. InfiniBand and EFA have no
// network interface to tell it, and usually run at the greatest.
func (d deviceDir) mtu() int {
	netdev := d.attribute("ports", "1", "gid_attrs", "ndevs", "0")
	text, _ := os.ReadFile(filepath.Join(filepath.Dir(string(d)), "..", "net", netdev, "mtu")) // fails if there is none
	mtu, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		mtu = math.MaxInt32
	}
	return qptable.PathMTU(mtu)
}
