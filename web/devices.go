package web

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"qpacer/client"
	"qpacer/rdma"
	"qpacer/wire"
)

type devicesView struct {
	Selector, Error string
	Devices         paged[wire.Device]
}

func listDevices(v *visit) (err error) {
	view := devicesView{Selector: v.query("device_selector")}
	view.Devices, err = fetchPage(v, "cursor", longList, func(page client.Page) (wire.List[wire.Device], error) {
		return v.api.Devices(v.ctx, view.Selector, page)
	})
	if client.Is(err, wire.InvalidRequest) {
		view.Error = err.Error()
		return render(v, devicesPage, http.StatusBadRequest, view)
	} else if err != nil {
		return err
	}
	return render(v, devicesPage, http.StatusOK, view)
}

type deviceView struct {
	wire.Device
	HostLabels rdma.Labels
	Findings   paged[wire.Finding]
	Shapers    paged[wire.QP]
	// Tabs lead to the counters of the device and of each port, and Counters are the current tab's.
	Tabs     []tab
	Counters map[string]uint64
}

type tab struct {
	Label, Link string
	Current     bool
}

func showDevice(v *visit) (err error) {
	host, name := v.r.PathValue("host"), v.r.PathValue("device")
	var view deviceView
	if view.Device, err = v.api.Device(v.ctx, host, name); err != nil {
		return err
	}
	machine, err := v.api.Host(v.ctx, host)
	if err != nil {
		return err
	}
	view.HostLabels = machine.Labels
	if view.Findings, err = v.findings(host); err != nil {
		return err
	}
	filter := client.Filter{DeviceSelector: fmt.Sprintf("%s=%s,%s=%s", rdma.KeyHost, host, rdma.KeyDevice, name)}
	if view.Shapers, err = v.qps(filter, shortList); err != nil {
		return err
	}
	counters, err := v.api.Counters(v.ctx, host, name)
	if err != nil {
		return err
	}
	view.addCounters(v, counters)
	return render(v, devicePage, http.StatusOK, view)
}

// addCounters shows one port at a time, as a device can have a thousand.
func (d *deviceView) addCounters(v *visit, counters rdma.Counters) {
	ports := counters.Ports
	if len(counters.Device) > 0 {
		ports = append(ports, rdma.PortCounters{Counters: counters.Device})
	}
	current := max(0, slices.IndexFunc(ports, func(p rdma.PortCounters) bool { return fmt.Sprint(p.Port) == v.query("port") }))
	for i, port := range ports {
		label := "Device"
		if port.Port != 0 {
			label = fmt.Sprintf("Port %d, %s", port.Port, port.Role)
		}
		d.Tabs = append(d.Tabs, tab{label, v.linkWith("port", fmt.Sprint(port.Port)), i == current})
		if i == current {
			d.Counters = port.Counters
		}
	}
}

type qpsView struct {
	client.Filter
	Error string
	QPs   paged[wire.QP]
}

func listQPs(v *visit) (err error) {
	view := qpsView{Filter: client.Filter{
		Policy: v.query("policy"), Status: v.query("status"), DeviceSelector: v.query("device_selector"), QPSelector: v.query("qp_selector"),
	}}
	if view.QPs, err = v.qps(view.Filter, longList); client.Is(err, wire.InvalidRequest) {
		view.Error = err.Error()
		return render(v, qpsPage, http.StatusBadRequest, view)
	} else if err != nil {
		return err
	}
	return render(v, qpsPage, http.StatusOK, view)
}

func (v *visit) qps(filter client.Filter, rows int) (paged[wire.QP], error) {
	return fetchPage(v, "cursor", rows, func(page client.Page) (wire.List[wire.QP], error) { return v.api.QPs(v.ctx, filter, page) })
}

func explainQP(v *visit) error {
	qpn, err := strconv.ParseUint(v.r.PathValue("qpn"), 10, 32)
	if err != nil {
		return noPage(v)
	}
	explanation, err := v.api.Explain(v.ctx, v.r.PathValue("host"), v.r.PathValue("device"), uint32(qpn))
	if err != nil {
		return err
	}
	return render(v, qpPage, http.StatusOK, explanation)
}
