package simapi

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"qpacer/devicesim"
	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// findConnections checks the peers that the fleet file names, and lists each pair of QPs once.
func (l *layout) findConnections() error {
	partners := map[rdma.Peer]rdma.Peer{} // has each pair both ways
	for _, host := range l.hosts {
		for i, device := range host.devices {
			if err := l.connectDevice(host.name, device, partners); err != nil {
				inHost := field.In(field.Item("devices", i), err)
				return field.In(field.Item("hosts", host.entry), inHost)
			}
		}
	}
	return nil
}

// connectDevice pairs a group's first QP with the peer that the group names, its second with the QP after that, and so on.
func (l *layout) connectDevice(host string, device *deviceLayout, partners map[rdma.Peer]rdma.Peer) error {
	if !device.hasPeers {
		return nil
	}
	for i, group := range device.groups {
		if group.peer == nil {
			continue
		}
		for n := range group.count {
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

// connect adds one pair, unless it has been added from its other end.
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

// typeOf returns the type of one of the fleet's QPs, or says why there is no such QP.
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
