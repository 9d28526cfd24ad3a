// Package faults tests the whole system, in one process, under one named fault at a time. The chaos
// run mixes them.
package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/control"
	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	adminToken = testrig.AdminToken
	bnxt, mlx5 = "bnxt_re0", "mlx5_0"
)

// brisk shortens the time-outs that these tests wait out, and leaves room for a busy machine.
var brisk = control.Timing{Lease: 6 * time.Second, Remigrate: 500 * time.Millisecond}

// cluster listens on TCP, unlike postgrestest's, so that a proxy can stand before it.
var cluster *postgres.Server

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) error {
	// The tests mostly wait for leases, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "qpacer-faults-")
	if err != nil {
		return err
	}
	cluster, err = postgres.Start(context.Background(), dir, postgres.ListenTCP(0), postgres.Setting("fsync", "off"), postgres.Setting("max_connections", "400"))
	if err == nil {
		m.Run()
		err = cluster.Stop()
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// database is the URL of one of the cluster's databases.
type database struct{ url.URL }

var databases atomic.Int32

func newDatabase(t *testing.T) database {
	address, err := url.Parse(cluster.URL())
	testrig.Check(t, err)
	address.Path = fmt.Sprint("/test_", databases.Add(1))
	db := database{*address}
	testrig.Check(t, administer("CREATE DATABASE "+db.name()))
	return db
}

func (db database) name() string { return strings.TrimPrefix(db.Path, "/") }

func (db database) through(address string) database {
	db.Host = address
	return db
}

// replaceWith gives another database this one's name, under whoever is connected.
func (db database) replaceWith(t *testing.T, other database) {
	testrig.Check(t, administer("DROP DATABASE "+db.name()+" WITH (FORCE)"))
	testrig.Check(t, administer("ALTER DATABASE "+other.name()+" RENAME TO "+db.name()))
}

func administer(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), await.Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, cluster.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// replica is a server that keeps its address, and an admin's client of it.
type replica struct {
	*daemon.Server
	*client.Client
	t      *testing.T
	config daemon.ServerConfig
}

func newReplica(t *testing.T, db database) *replica {
	address := testrig.FreeAddress(t)
	return &replica{
		t: t, Client: client.New([]string{"http://" + address}, adminToken, nil),
		config: daemon.ServerConfig{Endpoint: daemon.Endpoint{Listen: address}, DatabaseURL: db.String(), Timing: brisk},
	}
}

func (r *replica) start() (err error) {
	r.Server, err = testrig.TryServer(r.t, r.config)
	return err
}

func serve(t *testing.T, db database) *replica {
	r := newReplica(t, db)
	testrig.Check(t, r.start())
	return r
}

func (r *replica) proxy() *rig.Proxy { return testrig.Proxy(r.t, r.config.Listen) }

// limit is a policy for the tenant of the same name.
func limit(name string, rate rdma.Kbps) wire.Policy {
	return wire.Policy{Spec: policy.Spec{Name: name, QPSelector: "tenant=" + name, RateKbps: &rate}}
}

func (r *replica) put(p wire.Policy, wait time.Duration) wire.Policy {
	r.t.Helper()
	stored, err := r.PutPolicy(r.t.Context(), p, client.Options{Wait: wait})
	testrig.Check(r.t, err)
	return stored
}

// enforce writes a policy, and needs the answer itself to say enforced.
func (r *replica) enforce(p wire.Policy) {
	r.t.Helper()
	if status := r.put(p, await.Patience).Status; status.State != policy.StateEnforced {
		r.t.Fatalf("%s is not enforced: %+v", p.Name, status)
	}
}

func (r *replica) awaitState(name string, want policy.State) (status *wire.PolicyStatus) {
	r.t.Helper()
	await.Until(r.t, func() error {
		p, err := r.Policy(r.t.Context(), name, 0)
		status = p.Status
		if err == nil && status.State != want {
			err = fmt.Errorf("%s is not %s: %+v", name, want, status)
		}
		return err
	})
	return status
}

// awaitHosts waits until just so many are connected, and have reported their devices.
func (r *replica) awaitHosts(connected int) {
	r.t.Helper()
	await.Until(r.t, func() error {
		size, err := r.Fleet(r.t.Context())
		if err == nil && (size.HostsConnected != connected || size.Devices != 2*size.Hosts) {
			err = fmt.Errorf("want %d hosts connected, got %+v", connected, size)
		}
		return err
	})
}

func (r *replica) awaitFinding(host string, code wire.FindingCode, want bool) {
	r.t.Helper()
	await.Until(r.t, func() error {
		findings, err := r.Findings(r.t.Context(), host, client.Page{})
		if err == nil && want != slices.ContainsFunc(findings.Items, func(f wire.Finding) bool { return f.Code == code }) {
			err = fmt.Errorf("want %s raised: %t, got %+v", code, want, findings.Items)
		}
		return err
	})
}

// host is a simulator of one host. Its bnxt_re and mlx5 devices each have a busy QP of tenant a and of tenant b.
type host struct {
	rig.Simulator
	t    *testing.T
	name string
	stop func()
}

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
