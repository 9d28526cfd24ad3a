package inventory

import (
	"cmp"
	"slices"

	"qpacer/rdma"
)

// Sysfs is the text of a device's files under /sys/class/infiniband. A file that it lacks is "".
type Sysfs struct {
	Name, Firmware, NodeGUID string
	// Parent is the network interface under a soft-RoCE device.
	Parent string
	// Vendor, Part and Module are those of its PCI function.
	Vendor, Part, Module string
	Ports                map[uint32]SysfsPort
}

// SysfsPort is the text of a port's files.
type SysfsPort struct{ State, LinkLayer, Rate string }

// Describe reads the files.
func (s Sysfs) Describe() rdma.Device {
	device := rdma.Device{Name: s.Name}
	setFirmware(&device.Firmware, s.Firmware)
	setGUID(&device.NodeGUID, s.NodeGUID)
	links := map[uint32]link{}
	for number, port := range s.Ports {
		var l link
		l.layer, _ = linkLayer(port.LinkLayer)
		if !isDown(port.State) {
			l.rate = gigabits(port.Rate)
		}
		links[number] = l
	}
	if len(links) > 0 {
		device.Capabilities.Ports = new(uint32(len(links)))
	}
	device.Capabilities.LinkLayer, device.Capabilities.LinkKbps = fastest(links)

	// The PCI function of a software driver, if it has one, is the plain NIC below it.
	if s.Parent != "" {
		device.Driver = "rxe"
		return device
	}
	device.Driver = driverByName(device)
	if device.Driver == "rxe" || device.Driver == "siw" {
		return device
	}
	setHex(&device.VendorID, s.Vendor)
	setHex(&device.VendorPartID, s.Part)
	// The PCI function may be bound to an Ethernet driver, such as ice, that the RDMA one sits on.
	bound := driverOfModule(s.Module)
	if slices.Contains(selfNaming, bound) {
		device.Driver = bound
	} else {
		device.Driver = cmp.Or(driverByID(device), device.Driver, bound, rdma.UnknownDriver)
	}
	device.Model = model(device)
	return device
}
