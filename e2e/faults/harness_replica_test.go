package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// replica is a server that keeps its address, and an admin's client of it.
type replica struct {
	*daemon.Server
	*client.Client
	t      *testing.T
	config daemon.ServerConfig
}

// newReplica does not start the server, so that a test can change its configuration first.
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

func (r *replica) expectState(name string, want policy.State) {
	r.t.Helper()
	p, err := r.Policy(r.t.Context(), name, 0)
	if err != nil || p.Status.State != want {
		r.t.Fatalf("want %s %s, got %+v (%v)", name, want, p.Status, err)
	}
}

func (r *replica) awaitConnected(name string, want bool) {
	r.t.Helper()
	await.Until(r.t, func() error {
		host, err := r.Host(r.t.Context(), name)
		if err == nil && host.Connected != want {
			err = fmt.Errorf("%s is connected: %t", name, host.Connected)
		}
		return err
	})
}
