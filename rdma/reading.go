package rdma

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Limits on one reading.
const (
	MaxPortsPerDevice  = 1024
	MaxCountersPerPort = 1024
)

// Reading is raw Counters, packed. The names seldom change, so they are sent and stored apart from the values.
type Reading struct {
	Names CounterNames
	// Values has an unsigned varint for each name.
	Values []byte
}

// CounterNames lists a device's counters, one on a line, by port and then by name. The device's own come
// first, and each port's follow a line of a tab, its number, a space and its role.
type CounterNames string

// Counter is a line of CounterNames. The one that opens a port has no Name, and port 0 is the device itself.
type Counter struct {
	Port uint32
	Role PortRole
	Name string
}

func (c Counter) compare(other Counter) int {
	if c.Port != other.Port {
		return cmp.Compare(c.Port, other.Port)
	}
	return strings.Compare(c.Name, other.Name)
}

func (n CounterNames) lines(yield func(Counter) bool) {
	var counter Counter
	for line := range strings.Lines(string(n)) {
		counter.Name = strings.TrimSuffix(line, "\n")
		if line[0] == '\t' {
			port, role, _ := strings.Cut(counter.Name[1:], " ")
			number, _ := strconv.ParseUint(port, 10, 32)
			counter = Counter{Port: uint32(number), Role: PortRole(role)}
		}
		if !yield(counter) {
			return
		}
	}
}

func namesOf(lines iter.Seq[Counter]) CounterNames {
	var text strings.Builder
	for line := range lines {
		if line.Name == "" {
			fmt.Fprintf(&text, "\t%d %s", line.Port, line.Role)
		}
		text.WriteString(line.Name + "\n")
	}
	return CounterNames(text.String())
}

// Sum tells these names from others.
func (n CounterNames) Sum() uint32 { return crc32.ChecksumIEEE([]byte(n)) }

// Check accepts names that are safe to store and to show.
func (n CounterNames) Check() error {
	var last Counter
	counters := 0
	for line := range n.lines {
		counters++
		switch {
		case line.Name == "":
			counters = 0
			numberIsValid := line.Port > last.Port && line.Port <= MaxPortsPerDevice
			roleIsValid := line.Role == Uplink || line.Role == Representor
			if !numberIsValid || !roleIsValid {
				return fmt.Errorf("port %d has no valid number or role", line.Port)
			}
		case counters > MaxCountersPerPort:
			return fmt.Errorf("a port may have %d counters at most", MaxCountersPerPort)
		case CheckCounterName(line.Name) != nil:
			return CheckCounterName(line.Name)
		case line.compare(last) <= 0:
			return errors.New("the counters are out of order")
		}
		last = line
	}
	return nil
}

// All yields each counter with its value. One whose value is cut short reads as 0.
func (r Reading) All(yield func(Counter, uint64) bool) {
	values := varints(r.Values)
	for line := range r.Names.lines {
		if line.Name != "" && !yield(line, values.next()) {
			return
		}
	}
}

// varints are unsigned varints that have yet to be read.
type varints []byte

// next takes the first value off, or returns 0 if there is none.
func (v *varints) next() uint64 {
	if rest := *v; len(rest) > 0 && rest[0] < 0x80 { // most counters are 0
		*v = rest[1:]
		return uint64(rest[0])
	}
	value, n := binary.Uvarint(*v)
	*v = (*v)[max(n, 0):]
	return value
}

// Pack returns the counters as a reading. like are the names of an earlier one, which spare the sorting if they still fit.
// It leaves out a counter whose name is not valid.
func (c Counters) Pack(like CounterNames) Reading {
	if reading, fits := c.packAs(like); fits {
		return reading
	}
	ports := slices.SortedFunc(slices.Values(c.Ports), func(a, b PortCounters) int { return cmp.Compare(a.Port, b.Port) })
	var lines []Counter
	var values []byte
	for i, port := range slices.Insert(ports, 0, PortCounters{Counters: c.Device}) {
		if i > 0 {
			lines = append(lines, Counter{Port: port.Port, Role: port.Role})
		}
		for _, name := range slices.Sorted(maps.Keys(port.Counters)) {
			if CheckCounterName(name) == nil {
				lines = append(lines, Counter{port.Port, port.Role, name})
				values = binary.AppendUvarint(values, port.Counters[name])
			}
		}
	}
	return Reading{namesOf(slices.Values(lines)), values}
}

// packAs packs the counters in the order of names. It fits only if those are exactly the names that the counters have.
func (c Counters) packAs(names CounterNames) (reading Reading, fits bool) {
	unpacked := len(c.Device)
	for _, port := range c.Ports {
		unpacked += 1 + len(port.Counters)
	}
	reading = Reading{names, make([]byte, 0, 3*unpacked)}
	counters := c.Device
	ports := c.Ports
	for line := range names.lines {
		unpacked--
		if line.Name == "" {
			if len(ports) == 0 || ports[0].Port != line.Port || ports[0].Role != line.Role {
				return reading, false
			}
			counters = ports[0].Counters
			ports = ports[1:]
		} else if value, present := counters[line.Name]; present {
			reading.Values = binary.AppendUvarint(reading.Values, value)
		} else {
			return reading, false
		}
	}
	return reading, unpacked == 0
}
