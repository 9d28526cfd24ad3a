package dashboard

import (
	"testing"
	"time"

	"qpacer/client"
	"qpacer/e2e/rig"
	"qpacer/policy"
	"qpacer/wire"
)

// threeHosts each have one QP of the tenant a, which wants 50 Gbps.
const threeHosts = `hosts: [{name: gpu, count: 3, labels: {rack: r1}, devices: [{name: d, model: bnxt-p7, qps: [
	{type: RC, labels: {tenant: a}, traffic: {op: write, rate: 50Gbps, message_bytes: 1048576}}]}]}]`

// cutOff partitions a host, and returns once the server knows.
func (s *site) cutOff(simulatorURL, host string) {
	s.t.Helper()
	s.must(rig.Simulator{URL: simulatorURL, Token: adminToken}.Inject(s.t.Context(), host, "d", "partition"))
	s.await(host+" to be cut off", func() bool {
		found, err := s.api.Host(s.t.Context(), host)
		return err == nil && !found.Connected
	})
}

func (s *site) drain(host string) {
	s.t.Helper()
	_, err := s.api.PatchHost(s.t.Context(), host, wire.HostChange{Maintenance: new(true)}, client.Options{})
	s.must(err)
}

func (b *tab) mayPhotograph(name string) {
	if *screenshots != "" {
		b.photograph(name)
	}
}

func TestABudgetsPageAllowsForAHostThatIsNotHeardFrom(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	simulator := s.simulate(threeHosts, 300*time.Millisecond)
	s.put(policy.Spec{Name: "shared", MatchAll: true, Rate: "120Gbps", Scope: policy.ScopeFleet, Per: "rack"})
	b := s.visit(s.url)
	b.open("/ui/policies/shared")
	for _, host := range []string{"gpu-1", "gpu-2", "gpu-3"} {
		b.until(`/(39\.\d|40).Gbps\s*(39\.\d|40).Gbps/.test(document.querySelector("#grants [data-key=` + host + `]")?.textContent)`)
	}

	s.cutOff(simulator.URL, "gpu-3")
	for _, absence := range []string{"cut off", "maintenance"} {
		b.open("/ui/policies/shared")
		b.wantText("#grants [data-key=gpu-3]", absence)
		b.wantText("#traffic [data-key=stale]", "Used leaves out 1 QP")
		b.wantText("#pools tbody", "leaves out 1 QP")
		// It is granted nothing once it is drained, and holds its limit all the same.
		b.until(`/holds (39\.\d|40).Gbps/.test(document.querySelector("#grants [data-key=gpu-3]").textContent)`)
		if absence == "cut off" {
			b.until(`/measured\s*(39\.\d|40).Gbps/.test(document.querySelector("#grants [data-key=gpu-3]").textContent)`)
		}
		b.mayPhotograph("budget-" + absence)

		b.open("/ui/hosts/gpu-1/devices/d/qps/2")
		b.wantText("[data-key=shared]", "leaves out 1 QP")
		s.drain("gpu-3")
	}
	b.wantNoComplaints()
}

// plotted is a condition on the points that the plot has.
func plotted(condition string) string { return plotData + `.points?.some((p) => ` + condition + `)` }

func TestAPlotShadesTheTimeOfAHostThatIsNotHeardFrom(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	simulator := s.simulate(threeHosts, 300*time.Millisecond)
	s.put(policy.Spec{Name: "cap", QPSelector: "tenant=a", Rate: "40Gbps"})
	b := s.visit(s.url)
	b.open("/ui/policies/cap")
	b.untilText("#limited", " s")

	s.cutOff(simulator.URL, "gpu-3")
	planSays := map[string]string{"cut off": "1 host that cannot be reached", "maintenance": "leaves out 1 host in maintenance"}
	findingsSay := map[string]string{"cut off": "is not connected", "maintenance": "No findings"}
	for _, absence := range []string{"cut off", "maintenance"} {
		b.open("/ui/policies/cap")
		b.wantText("#missing", "leave out the host gpu-3")
		b.wantText("#parts", "leaves out 1 host")
		b.wantText("#traffic", "The measured rate leaves out 1 QP")
		b.until(plotData + ".live.gap")
		b.until(plotted("p.gap && p.tx_kbps < 81e6"))
		b.mayPhotograph("cap-" + absence)

		b.open("/ui/tenants?range=15m")
		b.wantText("#tenants [data-key=a]", "leaves out 1 host")
		b.follow("#tenants [data-key=a] a")
		b.wantText("#missing", "leave out the host gpu-3")
		b.wantText("#sent", "≥")
		b.wantText("#plot-notes", "In the shaded time")

		for path, says := range map[string]string{
			"/": "1 stale QP", "/ui/policies": absence, "/ui/devices": absence, "/ui/hosts/gpu-3/devices/d": absence,
			"/ui/qps": "stale", "/ui/hosts/gpu-3/devices/d/qps/2": "When last reported",
			"/ui/findings": findingsSay[absence], "/ui/events": "is not connected", "/ui/cap?by=tenant&value=a": planSays[absence],
		} {
			b.open(path)
			b.wantText("main", says)
		}
		s.drain("gpu-3")
	}

	_, err := s.api.DeletePolicy(t.Context(), "cap", client.Options{})
	s.must(err)
	b.open("/ui/policies/cap")
	b.wantText("#holders [data-key=gpu-3]", "maintenance")
	b.wantText("#missing", "leave out the host gpu-3")
	b.wantNoComplaints()
}
