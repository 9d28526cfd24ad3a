package web

import (
	"fmt"
	"slices"

	"qpacer/client"
	"qpacer/rdma"
	"qpacer/wire"
)

// devicesView is the page that lists devices. Error is a mistake in Selector.
type devicesView struct {
	Selector string
	Error    *wire.Problem
	Devices  paged[wire.Device]
}

func listDevices(v *visit) (err error) {
	view := devicesView{Selector: v.query("device_selector")}
	view.Devices, err = fetchPage(v, "devices", longList, func(page client.Page) (wire.List[wire.Device], error) {
		return v.api.Devices(v.ctx, view.Selector, page)
	})
	view.Error, err = badFilter(err)
	if err != nil {
		return err
	}
	return render(v, devicesPage, statusOf(view.Error), view)
}

// deviceView is one device's page.
type deviceView struct {
	wire.Device
	HostLabels rdma.Labels
	Findings   paged[wire.Finding]
	Shapers    qpList
	// Tabs lead to the counters of the device and of each port, and Counters are the current tab's.
	Tabs      []tab
	Counters  map[string]uint64
	Saturated []string
}

// tab is a link to the counters of one port, or of the device itself.
type tab struct {
	Label, Link string
	Current     bool
}

func showDevice(v *visit) (err error) {
	host := v.r.PathValue("host")
	name := v.r.PathValue("device")
	var view deviceView
	view.Device, err = v.api.Device(v.ctx, host, name)
	if err != nil {
		return err
	}
	machine, err := v.api.Host(v.ctx, host)
	if err != nil {
		return err
	}
	view.HostLabels = machine.Labels

	view.Findings, err = v.findings(client.FindingFilter{Host: host}, shortList)
	if err != nil {
		return err
	}

	filter := v.typedFilter()
	filter.DeviceSelector = deviceSelector(host, name)
	view.Shapers, err = v.qps("shapers", filter, shortList)
	if err != nil {
		return err
	}

	counters, err := v.api.Counters(v.ctx, host, name)
	if err != nil {
		return err
	}
	view.addCounters(v, counters)
	return render(v, devicePage, statusOf(view.Shapers.Error), view)
}

// addCounters shows one port at a time, as a device can have a thousand.
func (d *deviceView) addCounters(v *visit, counters rdma.Counters) {
	ports := counters.Ports
	if len(counters.Device) > 0 {
		ports = append(ports, rdma.PortCounters{Counters: counters.Device})
	}
	isAskedFor := func(p rdma.PortCounters) bool { return fmt.Sprint(p.Port) == v.query("port") }
	current := max(0, slices.IndexFunc(ports, isAskedFor)) // The first tab is the default.

	for i, port := range ports {
		label := "Device"
		if port.Port != 0 {
			label = fmt.Sprintf("Port %d, %s", port.Port, port.Role)
		}
		link := v.linkWith("port", fmt.Sprint(port.Port))
		d.Tabs = append(d.Tabs, tab{Label: label, Link: link, Current: i == current})
		if i == current {
			d.Counters = port.Counters
			d.Saturated = port.Saturated
		}
	}
}
