package simapi

import (
	"slices"
	"strconv"

	"qpacer/devicesim"
	"qpacer/internal/plumbing/field"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// Limits on one simulator's fleet.
const (
	MaxHosts   = 20_000
	MaxDevices = 100_000
	MaxQPs     = 4_000_000
)

// layout is a Fleet that has been checked, with its hosts named and its peers found.
// The errors on the way to it start with the path of the key at fault.
type layout struct {
	hosts       []*hostLayout
	byName      map[string]*hostLayout
	connections [][2]rdma.Peer
	// devices and qps count those of all hosts.
	devices, qps int
}

// hostLayout is one host. An entry of the fleet file that has a count gives several.
type hostLayout struct {
	name   string
	labels rdma.Labels
	// entry is the host's place in the fleet file. The hosts of one entry share their devices' layouts.
	entry   int
	devices []*deviceLayout
}

// deviceLayout is a card and the QPs to make on it.
type deviceLayout struct {
	card   *devicesim.Card
	groups []groupLayout
	// qps counts those of all groups, and hasPeers is set if any group names a peer.
	qps      int
	hasPeers bool
}

// groupLayout is a run of like QPs, numbered from firstQPN.
type groupLayout struct {
	recipe
	firstQPN, count uint32
	qpType          rdma.QPType
	peer            *rdma.Peer
}

// layOut checks a fleet.
func layOut(fleet Fleet) (*layout, error) {
	if len(fleet.Hosts) == 0 {
		return nil, field.Errorf("hosts", `the fleet has none: list one, such as "hosts: [{name: gpu, devices: [{name: bnxt_re0, model: bnxt-p7}]}]"`)
	}
	l := &layout{byName: map[string]*hostLayout{}}
	for i, host := range fleet.Hosts {
		if err := l.addHosts(i, host); err != nil {
			return nil, field.In(field.Item("hosts", i), err)
		}
	}
	if err := l.findConnections(); err != nil {
		return nil, err
	}
	return l, nil
}

// addHosts adds the hosts of one entry of the fleet file.
func (l *layout) addHosts(entry int, host Host) error {
	if err := rdma.CheckName(host.Name); err != nil {
		return field.In("name", err)
	}
	if err := host.Labels.Check(); err != nil {
		return field.In("labels", err)
	}
	count, err := countOf(host.Count, MaxHosts)
	if err != nil {
		return err
	}
	devices, err := layOutDevices(host.Devices)
	if err != nil {
		return err
	}

	l.devices += count * len(devices)
	for _, device := range devices {
		l.qps += count * device.qps
	}
	if len(l.hosts)+count > MaxHosts || l.devices > MaxDevices || l.qps > MaxQPs {
		return field.Errorf("count", "a fleet may have up to %d hosts, %d devices and %d QPs: share this one among several simulators", MaxHosts, MaxDevices, MaxQPs)
	}

	for n := 1; n <= count; n++ {
		added := &hostLayout{name: host.Name, labels: host.Labels, entry: entry, devices: devices}
		if host.Count != nil {
			added.name += "-" + strconv.Itoa(n)
		}
		if err := rdma.CheckName(added.name); err != nil {
			return field.Errorf("name", "with its number, %w", err)
		}
		if l.byName[added.name] != nil {
			return field.Errorf("name", "there is a host %q already: give this one another name", added.name)
		}
		l.hosts = append(l.hosts, added)
		l.byName[added.name] = added
	}
	return nil
}

// countOf checks an entry's count, which is 1 if left out.
func countOf(count *int, most int) (int, error) {
	if count == nil {
		return 1, nil
	}
	if *count < 1 || *count > most {
		return 0, field.Errorf("count", "use 1 to %d, or leave it out", most)
	}
	return *count, nil
}

func layOutDevices(devices []Device) ([]*deviceLayout, error) {
	if len(devices) > stream.MaxDevicesPerHost {
		return nil, field.Errorf("devices", "a host may have up to %d: move some to another", stream.MaxDevicesPerHost)
	}
	layouts := make([]*deviceLayout, len(devices))
	for i, device := range devices {
		isRepeated := slices.ContainsFunc(devices[:i], func(d Device) bool { return d.Name == device.Name })
		if isRepeated {
			return nil, field.Errorf(field.Item("devices", i)+".name", "the host has a device %q already: give this one another name", device.Name)
		}
		var err error
		layouts[i], err = layOutDevice(device)
		if err != nil {
			return nil, field.In(field.Item("devices", i), err)
		}
	}
	return layouts, nil
}

func layOutDevice(device Device) (*deviceLayout, error) {
	card, err := device.card()
	if err != nil {
		return nil, err
	}
	d := &deviceLayout{card: card}
	for i := range device.QPs {
		if err := d.addGroup(&device.QPs[i]); err != nil {
			return nil, field.In(field.Item("qps", i), err)
		}
	}
	return d, nil
}

func (d *deviceLayout) addGroup(group *QPGroup) error {
	count, err := countOf(group.Count, devicesim.MaxQPsPerDevice)
	if err != nil {
		return err
	}
	checked, err := group.recipe(d.card)
	if err != nil {
		return err
	}
	if n := len(d.groups); n > 0 {
		checked.template.ShareWith(d.groups[n-1].template)
	}

	d.groups = append(d.groups, groupLayout{
		recipe:   checked,
		firstQPN: uint32(devicesim.FirstQPN + d.qps),
		count:    uint32(count),
		qpType:   group.Type,
		peer:     group.Peer,
	})
	d.hasPeers = d.hasPeers || group.Peer != nil
	d.qps += count
	if d.qps > d.card.QPCapacity() {
		return field.Errorf("count", "this makes %d QPs, and the device holds %d: lower it, or raise max_qp", d.qps, d.card.QPCapacity())
	}
	return nil
}
