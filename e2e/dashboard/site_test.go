package dashboard

import (
	"fmt"
	"os"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/policy"
	"qpacer/wire"
)

func TestMain(m *testing.M) { os.Exit(postgrestest.Main(m)) }

// twoRacks has the tenant batch on gpu-1 and gpu-2, and train on gpu-2 only.
const twoRacks = `
hosts:
  - {name: gpu-1, labels: {rack: r1}, devices: [{name: d, model: bnxt-p7, qps: [
      {count: 2, type: RC, labels: {tenant: batch}, traffic: {op: write, rate: 45Gbps}}]}]}
  - {name: gpu-2, labels: {rack: r2}, devices: [{name: d, model: bnxt-p7, qps: [
      {count: 2, type: RC, labels: {tenant: batch}, traffic: {op: write, rate: 45Gbps}},
      {count: 22, type: RC, labels: {tenant: train}, traffic: {op: write, rate: 1Gbps}}]}]}
`

// site is a server on a database of its own.
type site struct {
	t             *testing.T
	url, database string
	api           *client.Client
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{t: t, database: postgrestest.URL(t)}
	s.url = s.addReplica()
	s.api = client.New([]string{s.url}, adminToken, nil)
	return s
}

// startSite makes the test parallel, and returns a site with a fleet.
func startSite(t *testing.T, fleet string) *site {
	t.Helper()
	t.Parallel()
	s := newSite(t)
	s.simulate(fleet, 300*time.Millisecond)
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	testrig.Check(s.t, err)
}

func (s *site) addReplica() string {
	s.t.Helper()
	return testrig.Server(s.t, daemon.ServerConfig{DatabaseURL: s.database, AdminToken: adminToken}).URL
}

// simulate adds hosts, and returns once all their QPs have been measured.
func (s *site) simulate(fleetFile string, interval time.Duration) *daemon.Simulator {
	s.t.Helper()
	fleet := testrig.Fleet(s.t, fleetFile)
	simulator := testrig.Simulator(s.t, fleet, daemon.Uplink{Servers: []string{s.url}, Token: adminToken, ReportInterval: interval})
	for _, host := range fleet.Hosts {
		names := []string{host.Name}
		if host.Count != nil {
			names = nil
			for i := range *host.Count {
				names = append(names, fmt.Sprint(host.Name, "-", i+1))
			}
		}
		for _, name := range names {
			s.await("the traffic of "+name, func() bool {
				qps, err := s.api.QPs(s.t.Context(), client.Filter{DeviceSelector: "host=" + name}, client.Page{Limit: 1})
				return err == nil && len(qps.Items) == 1 && qps.Items[0].TxKbps != nil
			})
		}
	}
	return simulator
}

func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	await.Until(s.t, func() error {
		if !holds() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

func (s *site) put(spec policy.Spec) wire.Policy {
	s.t.Helper()
	stored, err := s.api.PutPolicy(s.t.Context(), wire.Policy{Spec: spec}, client.Options{Wait: await.Patience})
	s.must(err)
	return stored
}

func (s *site) policy(name string) wire.Policy {
	s.t.Helper()
	stored, err := s.api.Policy(s.t.Context(), name, 0)
	s.must(err)
	return stored
}

// visit returns a browser at an address of the site, signed in as the admin and on the first page.
func (s *site) visit(address string) *tab {
	s.t.Helper()
	b := newTab(s.t, address)
	b.signIn(adminToken)
	return b
}
