package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"qpacer/cmd/daemon"
	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/rdma"
)

// host is a simulator of one host. Its bnxt_re and mlx5 devices each have a busy QP of tenant a and of tenant b.
type host struct {
	rig.Simulator
	t    *testing.T
	name string
	stop func()
}

// busy is a QP of a type that the device can limit, which offers 20 Gbps.
func busy(device, tenant string) simapi.QPSpec {
	paced := map[string]rdma.QPType{bnxt: rdma.RC, mlx5: rdma.RawPacket}
	return simapi.QPSpec{Type: paced[device], Labels: rdma.Labels{"tenant": tenant}, Traffic: &devicesim.Traffic{Rate: "20Gbps"}}
}

func simulate(t *testing.T, name string, servers ...string) *host {
	return simulateWith(t, name, daemon.Endpoint{}, daemon.Uplink{Servers: servers, Token: adminToken})
}

// oneLimitedHost starts a server and the host "one", on which the policy "a" is enforced at 1 Gbps.
func oneLimitedHost(t *testing.T) (database, *replica, *host) {
	t.Helper()
	db := newDatabase(t)
	server := serve(t, db)
	h := simulate(t, "one", server.URL)
	server.awaitHosts(1)
	server.enforce(limit("a", rdma.Gbps))
	return db, server, h
}

func simulateWith(t *testing.T, name string, at daemon.Endpoint, uplink daemon.Uplink) *host {
	device := func(name, model string) simapi.Device {
		return simapi.Device{Name: name, Model: model, QPs: []simapi.QPGroup{{QPSpec: busy(name, "a")}, {QPSpec: busy(name, "b")}}}
	}
	fleet := simapi.Fleet{Hosts: []simapi.Host{{Name: name, Devices: []simapi.Device{device(bnxt, devicesim.BnxtP7), device(mlx5, devicesim.Mlx5CX7)}}}}
	uplink.ReportInterval = 500 * time.Millisecond
	simulator := testrig.SimulatorAt(t, fleet, at, uplink)
	return &host{rig.Simulator{URL: simulator.URL, Token: uplink.Token, HTTP: uplink.HTTPClient}, t, name, simulator.Stop}
}

func (h *host) qps(tenant string) []devicesim.QP {
	h.t.Helper()
	qps, err := h.QPs(h.t.Context(), "tenant="+tenant)
	if err != nil || len(qps) == 0 {
		h.t.Fatalf("%s has no QPs of tenant %s: %v", h.name, tenant, err)
	}
	return qps
}

// holds returns nil if the devices have this limit on each of a tenant's QPs.
func (h *host) holds(tenant string, want rdma.Kbps) error {
	for _, qp := range h.qps(tenant) {
		if rdma.Kbps(qp.RateKbps) != want {
			return fmt.Errorf("QP %d of %s/%s has %d kbps, want %d", qp.QPN, h.name, qp.Device, qp.RateKbps, want)
		}
	}
	return nil
}

// open makes a QP on each device, which must have this limit from its first byte.
func (h *host) open(tenant string, want rdma.Kbps) {
	h.t.Helper()
	for _, device := range []string{bnxt, mlx5} {
		qp, err := h.Create(h.t.Context(), h.name, device, busy(device, tenant))
		if err != nil || rdma.Kbps(qp.RateKbps) != want || qp.UnshapedBytes != 0 {
			h.t.Fatalf("a new QP on %s has %d kbps, want %d, and sent %d bytes unshaped (%v)", device, qp.RateKbps, want, qp.UnshapedBytes, err)
		}
	}
}

// untouched returns a check that a tenant's present QPs have since had no modify, and no moment unshaped.
func (h *host) untouched(tenant string) func() {
	before := h.qps(tenant)
	return func() {
		h.t.Helper()
		after := h.qps(tenant)
		for _, was := range before {
			is := after[slices.IndexFunc(after, func(qp devicesim.QP) bool { return qp.Device == was.Device && qp.QPN == was.QPN })]
			if is.RateKbps != was.RateKbps || is.Modifies != was.Modifies || is.UnshapedBytes != was.UnshapedBytes {
				h.t.Errorf("a QP was touched:\nbefore %+v\nafter  %+v", was, is)
			}
		}
	}
}
