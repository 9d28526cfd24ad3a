package simapi

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"qpacer/devicesim"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	clonePrefix  = "sim-"
	maxNameBytes = 63
)

// standIns are the models that run a driver's cards for which there is no model of their own.
var standIns = map[rdma.Driver]string{rdma.BnxtRe: devicesim.BnxtP7, rdma.Mlx5: devicesim.Mlx5CX6Dx, rdma.EFA: devicesim.EFA}

// devicePath names a device in a fleet.
type devicePath struct{ host, device string }

// Clone makes a fleet that copies the devices and QPs that a server lists, on hosts with names of their
// own. The QPs are idle and have no peers. leftOut has a sentence for each thing that the copy lacks.
// If no device can be simulated, the fleet has no hosts.
func Clone(devices []wire.Device, qps []wire.QP, hosts []wire.Host) (fleet Fleet, leftOut []string) {
	qpsOf := map[devicePath][]*rdma.QP{}
	for i := range qps {
		key := devicePath{qps[i].Host, qps[i].Device}
		qpsOf[key] = append(qpsOf[key], &qps[i].QP)
	}

	labels := map[string]rdma.Labels{}
	taken := map[string]bool{}
	for _, host := range hosts {
		labels[host.Name] = host.Labels
		taken[host.Name] = true
	}

	copies := map[string][]Device{}
	for _, device := range devices {
		taken[device.Host] = true
		c := &cloner{source: device}
		copied, ok := c.device(qpsOf[devicePath{device.Host, device.Name}])
		if ok {
			copies[device.Host] = append(copies[device.Host], copied)
		}
		leftOut = append(leftOut, c.notes...)
	}

	for _, name := range slices.Sorted(maps.Keys(copies)) {
		fleet.Hosts = append(fleet.Hosts, Host{Name: cloneName(name, taken), Labels: labels[name], Devices: copies[name]})
	}
	return fleet, leftOut
}

// cloneName takes a name that no host has, so that the copy can join the same server.
func cloneName(name string, taken map[string]bool) string {
	whole := clonePrefix + name
	suffix := ""
	for n := 2; ; n++ {
		shortened := whole[:min(len(whole), maxNameBytes-len(suffix))]
		candidate := strings.TrimRight(shortened, "-_.") + suffix
		if !taken[candidate] {
			taken[candidate] = true
			return candidate
		}
		suffix = "-" + strconv.Itoa(n)
	}
}

// cloner copies one device, and notes what it could not.
type cloner struct {
	source wire.Device
	// card is the model that the copy runs on.
	card  devicesim.Card
	notes []string
}

func (c *cloner) note(format string, args ...any) {
	c.notes = append(c.notes, c.source.Host+"/"+c.source.Name+": "+fmt.Sprintf(format, args...))
}

// device returns the copy, or false if the device cannot be simulated.
func (c *cloner) device(qps []*rdma.QP) (Device, bool) {
	from := c.source
	caps := c.source.Capabilities
	if !c.chooseCard() {
		return Device{}, false
	}
	copied := Device{
		Name: from.Name, Model: string(c.card.Model), Labels: from.Labels,
		Firmware: from.Firmware, VendorID: from.VendorID, VendorPartID: from.VendorPartID,
		MaxQP: caps.MaxQP, MaxQPWR: caps.MaxQPWR, MaxPD: caps.MaxPD, MaxCQ: caps.MaxCQ, MaxAH: caps.MaxAH, MaxMR: caps.MaxMR,
		MaxMRSize: caps.MaxMRSize, LinkLayer: caps.LinkLayer, IntegrityOffload: caps.IntegrityOffload,
		RateLimit: c.pacing(), QPs: c.fold(qps),
	}
	if caps.LinkKbps != nil && *caps.LinkKbps > 0 {
		copied.LinkKbps = caps.LinkKbps
	}
	if from.Driver == rdma.Mlx5 && caps.Ports != nil && *caps.Ports > 1 {
		copied.Representors = int(min(*caps.Ports-1, devicesim.MaxRepresentors))
	}

	if _, err := layOutDevice(copied); err != nil {
		c.notes = nil
		c.note("left out, as the simulator cannot run it (%v)", err)
		return Device{}, false
	}
	return copied, true
}

// chooseCard picks the device's own model, or a stand-in of the same driver. It reports whether there is one.
func (c *cloner) chooseCard() bool {
	from := c.source
	var err error
	c.card, err = devicesim.NewCard(string(from.Model))
	switch {
	case from.Missing:
		c.note("left out, as its host no longer finds it")
		return false
	case standIns[from.Driver] == "":
		c.note("left out, as the driver %s has no simulator", from.Driver)
		return false
	case err != nil || c.card.Driver != from.Driver:
		c.card, _ = devicesim.NewCard(standIns[from.Driver])
		c.note("its model (%s) has no simulator, so the copy is the model %s with the same capabilities", cmp.Or(from.Model, "unknown"), c.card.Model)
	}
	return true
}

// pacing copies what the device is known to pace, and makes up nothing.
func (c *cloner) pacing() *RateLimit {
	none := &RateLimit{Supported: new(false)}
	known := c.source.Capabilities.RateLimit
	isUnknown := known == nil || (known.Supported && known.QPTypes == nil)
	if isUnknown {
		if c.source.Driver != rdma.EFA {
			c.note("what it can pace is unknown, so the copy paces nothing: import the output of ibv_devinfo -v")
		}
		return none
	}
	if !known.Supported {
		return none
	}

	pacing := &RateLimit{Supported: new(true), MinKbps: &known.MinKbps, MaxKbps: &known.MaxKbps, Burst: new(false), Slots: known.Slots}
	for _, qpType := range known.QPTypes {
		if c.card.CouldPace(qpType) {
			pacing.QPTypes = append(pacing.QPTypes, qpType)
		} else {
			c.note("its pacing of %s QPs is left out, as the simulated %s has none", qpType, c.source.Driver)
		}
	}
	switch {
	case len(pacing.QPTypes) == 0:
		return none
	case known.Burst != nil && *known.Burst && c.source.Driver != rdma.Mlx5:
		c.note("its bursts are left out, as the simulated %s has none", c.source.Driver)
	case known.Burst != nil:
		pacing.Burst = known.Burst
	}
	return pacing
}

// likeness is what the QPs of one group have in common. Its state and comm are "" where a fleet file would leave them out.
type likeness struct {
	rdma.Class
	state rdma.QPState
	comm  string
}

func likenessOf(qp *rdma.QP) likeness {
	like := likeness{Class: qp.Class}
	if slices.Contains(rdma.QPStates, qp.State) && qp.State != rdma.RTS {
		like.state = qp.State
	}
	if rdma.CheckName(qp.Comm) == nil {
		like.comm = qp.Comm
	}
	return like
}

// spec describes such a QP for a fleet file.
func (l likeness) spec() QPSpec {
	return QPSpec{
		Type:        l.Type,
		State:       l.state,
		Labels:      l.Labels.Labels(),
		KernelOwned: l.Kernel,
		Pacer:       l.Pacer && !l.Kernel,
		Comm:        l.comm,
	}
}

// fold makes one group of the QPs that are alike, in the order of each group's first.
func (c *cloner) fold(qps []*rdma.QP) []QPGroup {
	var groups []QPGroup
	counts := map[likeness]*int{}
	skipped := map[rdma.QPType]int{}
	for _, qp := range qps {
		if !c.card.Creates(qp.Type) {
			skipped[qp.Type]++
			continue
		}
		like := likenessOf(qp)
		if counts[like] == nil {
			counts[like] = new(0)
			groups = append(groups, QPGroup{Count: counts[like], QPSpec: like.spec()})
		}
		*counts[like]++
	}
	for _, qpType := range slices.Sorted(maps.Keys(skipped)) {
		c.note("its QPs of type %q (%d) are left out, as the simulated %s has no such type", qpType, skipped[qpType], c.source.Driver)
	}
	return groups
}
