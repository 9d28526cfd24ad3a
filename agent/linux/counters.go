package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"qpacer/internal/inventory"
	"qpacer/rdma"
)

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

// read adds up the files, and reports whether the port has any of them.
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

// readCounterDir reads a directory's counters, and returns a reason for each that it leaves out.
// Few drivers have every directory. In counters_ext, NAME_64 is the wide form of a 32-bit counter that soon saturates,
// and takes its place.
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
			continue
		}
		value, err := readCounterFile(path)
		if err != nil {
			unread = append(unread, err.Error())
			continue
		}
		into[name] = value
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
