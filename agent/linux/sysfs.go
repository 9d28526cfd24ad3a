package linux

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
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
	if len(entries) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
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

// A totalCounter is the files in which a driver counts a port's traffic, to be added up, and their unit.
type totalCounter struct {
	paths []string
	unit  float64
}

func counted(unit float64, paths ...string) totalCounter { return totalCounter{paths, unit} }

// Each list has the best counter first.
var (
	sentBytes = []totalCounter{
		counted(1, "hw_counters/tx_bytes"),
		counted(1, "hw_counters/tx_rdma_ucast_bytes", "hw_counters/tx_rdma_mcast_bytes"), // ionic
		counted(1, "hw_counters/ip4OutOctets", "hw_counters/ip6OutOctets"),               // irdma
		counted(4, "counters_ext/port_xmit_data_64"),
		counted(4, "counters/port_xmit_data"),
	}
	receivedBytes = []totalCounter{
		counted(1, "hw_counters/rx_bytes"),
		counted(1, "hw_counters/rx_rdma_ucast_bytes", "hw_counters/rx_rdma_mcast_bytes"),
		counted(1, "hw_counters/ip4InOctets", "hw_counters/ip6InOctets"),
		counted(4, "counters_ext/port_rcv_data_64"),
		counted(4, "counters/port_rcv_data"),
	}
	sentPackets     = []totalCounter{counted(1, "hw_counters/tx_pkts"), counted(1, "counters/port_xmit_packets")}
	receivedPackets = []totalCounter{counted(1, "hw_counters/rx_pkts"), counted(1, "counters/port_rcv_packets")}
)

// read reports whether the port has any of the files.
func (c totalCounter) read(portDir string) (sum float64, found bool) {
	for _, path := range c.paths {
		if value, err := readCounterFile(filepath.Join(portDir, path)); err == nil {
			sum += float64(value) * c.unit
			found = true
		}
	}
	return sum, found
}

// total adds up the first of these counters that each port has. It is 0 if none has any.
func (d deviceDir) total(counters []totalCounter) (sum float64) {
	for _, dir := range d.ports() {
		for _, counter := range counters {
			if value, found := counter.read(d.path(dir)); found {
				sum += value
				break
			}
		}
	}
	return sum
}

// counters reads every counter that it can. Its error names the others.
func (d deviceDir) counters() (rdma.Counters, error) {
	var unread []string
	read := func(dirs ...string) map[string]uint64 {
		values := map[string]uint64{}
		for _, dir := range dirs {
			unread = append(unread, d.readCounterDir(dir, values)...)
		}
		return values
	}
	byPort := map[uint32]map[string]uint64{}
	for port, dir := range d.ports() {
		byPort[port] = read(filepath.Join(dir, "counters"), filepath.Join(dir, "counters_ext"), filepath.Join(dir, "hw_counters"))
	}
	counters := rdma.Counters{Device: read("hw_counters"), Ports: inventory.PortCounters(byPort)}
	if len(unread) == 0 {
		return counters, nil
	}
	return counters, fmt.Errorf("left out %d, the first being %s", len(unread), slices.Min(unread))
}

// readCounterDir returns why each counter that it left out was. Few drivers have every directory.
// In counters_ext, NAME_64 is the wide form of a 32-bit counter that soon saturates, and takes its place.
func (d deviceDir) readCounterDir(dir string, into map[string]uint64) (unread []string) {
	entries, err := os.ReadDir(d.path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		unread = append(unread, err.Error())
	}
	for _, entry := range entries {
		name := entry.Name()
		if name == "lifespan" { // a setting: how long the kernel caches these
			continue
		}
		path := d.path(dir, name)
		if filepath.Base(dir) == "counters_ext" {
			name = strings.TrimSuffix(name, "_64")
			delete(into, name)
		}
		if rdma.CheckCounterName(name) != nil || len(into) == inventory.MaxPortCounters {
			unread = append(unread, path+": past the limits on counters' names and number")
		} else if value, err := readCounterFile(path); err != nil {
			unread = append(unread, err.Error())
		} else {
			into[name] = value
		}
	}
	return unread
}

func readCounterFile(path string) (uint64, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	text := strings.TrimSpace(string(data))
	value, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: it holds %.40q", path, text)
	}
	return value, nil
}
