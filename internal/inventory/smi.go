package inventory

import (
	"regexp"
	"slices"
)

// A multi-plane card such as ConnectX-8 can have a second device, with a port for each plane and the card's own
// GUID. It serves the subnet manager, and no application can make a QP on it (Linux, RDMA_DEVICE_TYPE_SMI).

// smiName is what people call such a device. Only "rdma dev" and netlink tell its type.
var smiName = regexp.MustCompile(`^smi[-_\d]`)

// IsSMIName reports whether a name is that of a card's device for the subnet manager.
func IsSMIName(name string) bool { return smiName.MatchString(name) }

func (r *reader) leaveOutSMIDevices() {
	all := slices.Clone(r.devices)
	r.devices = slices.DeleteFunc(r.devices, func(d *device) bool {
		isSMI := d.listedAsSMI || IsSMIName(d.Name) || slices.ContainsFunc(all, d.hasThePlanesOf)
		if isSMI {
			r.warn(d.line, "left out %s, which is a card's second device for the subnet manager and has no application's QPs", d.Name)
		}
		return isSMI
	})
}

// hasThePlanesOf reports whether d is a card's second device: it has the card's GUID, and more ports than the card.
func (d *device) hasThePlanesOf(card *device) bool {
	layer, _ := fastest(d.links)
	planes := d.Capabilities.Ports
	ports := card.Capabilities.Ports
	sharesGUID := d.NodeGUID != "" && d.NodeGUID == card.NodeGUID
	hasMorePorts := planes != nil && ports != nil && *planes > *ports
	return layer == "InfiniBand" && sharesGUID && hasMorePorts
}
