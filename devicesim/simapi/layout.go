package simapi

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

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
	hosts        []*hostLayout
	byName       map[string]*hostLayout
	connections  [][2]rdma.Peer
	devices, qps int
}

type hostLayout struct {
	name   string
	labels rdma.Labels
	// entry is the host's place in the fleet file. The hosts of one entry share their devices' layouts.
	entry   int
	devices []*deviceLayout
}

type deviceLayout struct {
	card   *devicesim.Card
	groups []groupLayout
	qps    int
	peered bool
}

type groupLayout struct {
	recipe
	firstQPN, count uint32
	qpType          rdma.QPType
	peer            *rdma.Peer
}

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
	partners := map[rdma.Peer]rdma.Peer{}
	for _, host := range l.hosts {
		for i, device := range host.devices {
			if err := l.connectDevice(host.name, device, partners); err != nil {
				return nil, field.In(field.Item("hosts", host.entry), field.In(field.Item("devices", i), err))
			}
		}
	}
	return l, nil
}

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
		if slices.ContainsFunc(devices[:i], func(d Device) bool { return d.Name == device.Name }) {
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
	d.groups = append(d.groups, groupLayout{checked, uint32(devicesim.FirstQPN + d.qps), uint32(count), group.Type, group.Peer})
	d.peered = d.peered || group.Peer != nil
	d.qps += count
	if d.qps > d.card.QPCapacity() {
		return field.Errorf("count", "this makes %d QPs, and the device holds %d: lower it, or raise max_qp", d.qps, d.card.QPCapacity())
	}
	return nil
}

// connectDevice pairs each group's QPs with as many QPs from its peer's number on.
func (l *layout) connectDevice(host string, device *deviceLayout, partners map[rdma.Peer]rdma.Peer) error {
	if !device.peered {
		return nil
	}
	for i, group := range device.groups {
		for n := uint32(0); n < group.count && group.peer != nil; n++ {
			from := rdma.Peer{Host: host, Device: device.card.Name, QPN: group.firstQPN + n}
			to := *group.peer
			to.QPN += n
			if err := l.connect(from, to, group.qpType, partners); err != nil {
				return field.In(field.Item("qps", i)+".peer", err)
			}
		}
	}
	return nil
}

func (l *layout) connect(from, to rdma.Peer, qpType rdma.QPType, partners map[rdma.Peer]rdma.Peer) error {
	otherType, err := l.typeOf(to)
	switch {
	case err != nil:
		return err
	case from == to:
		return errors.New("a QP cannot be its own peer: choose another")
	case !strings.EqualFold(string(otherType), string(qpType)):
		return fmt.Errorf("QP %d of %s/%s is %s: choose one of type %s", to.QPN, to.Host, to.Device, otherType, qpType)
	case partners[from] == to:
		return nil // both ends name each other
	}
	for _, end := range []rdma.Peer{from, to} {
		if _, taken := partners[end]; taken {
			return fmt.Errorf("QP %d of %s/%s has a peer already, and can have only one: choose another", end.QPN, end.Host, end.Device)
		}
	}
	partners[from] = to
	partners[to] = from
	l.connections = append(l.connections, [2]rdma.Peer{from, to})
	return nil
}

func (l *layout) typeOf(qp rdma.Peer) (rdma.QPType, error) {
	host := l.byName[qp.Host]
	if host == nil {
		return "", fmt.Errorf("the fleet has no host %.80q: name one, with its number if it has a count", qp.Host)
	}
	at := slices.IndexFunc(host.devices, func(d *deviceLayout) bool { return d.card.Name == qp.Device })
	if at < 0 {
		return "", fmt.Errorf("%s has no device %.80q: name one of its devices", qp.Host, qp.Device)
	}
	groups := host.devices[at].groups
	at = sort.Search(len(groups), func(i int) bool { return groups[i].firstQPN+groups[i].count > qp.QPN })
	if at == len(groups) || qp.QPN < devicesim.FirstQPN {
		return "", fmt.Errorf("%s/%s has no QP %d: a device's QPs are numbered from %d, in the order of the file", qp.Host, qp.Device, qp.QPN, devicesim.FirstQPN)
	}
	return groups[at].qpType, nil
}
