package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestExplainBlamesNoBudgetForALimitThatIsNotItsOwn(t *testing.T) {
	s := start(t, oneDevice(`model: bnxt-p7, qps: [{type: RC, traffic: {op: write, rate: 10Gbps}}, {type: RC, traffic: {op: write, rate: 150Gbps}}]`))
	s.put("uplinks", `{"match_all": true, "scope": "device", "rate": "300Gbps"}`)
	s.put("wide", `{"match_all": true, "scope": "fleet", "rate": "400Gbps"}`)
	s.modify(dev+"/qps/2", `{"rate_kbps": 500000}`)
	blamesNoBudget := func(a *answer) {
		t.Helper()
		if strings.Contains(a.body, `"binds"`) || strings.Contains(a.body, "binds, as") || strings.Contains(a.text("message"), "from budget") {
			t.Errorf("%s\nblames a budget", a)
		}
	}
	for _, budget := range []string{"uplinks", "wide"} {
		s.awaitReports(dev, 2)
		own := s.await(dev+"/qps/2/explain", "held_back_by: own_shaper, qp.tx_kbps: 490000..510000")
		blamesNoBudget(own.has(`message: ~application's limit of 500Mbps, qp.shaper: {status: enforced, reason: application_lower, applied_policy: ""}`))
		fastest := s.await(dev+"/qps/3/explain", "held_back_by: own_shaper, qp.shaper.applied_kbps: 100000000")
		blamesNoBudget(fastest.has("message: ~device's maximum"))
		s.remove(budget)
	}

	s.put("high", `{"match_all": true, "rate": "200Gbps", "clamp": true}`)
	s.await(dev+"/qps/3/explain", "held_back_by: own_shaper").has("message: ~device's maximum")
	s.put("same", `{"match_all": true, "rate": "500Mbps", "priority": 1}`)
	s.await(dev+"/qps/2/explain", "held_back_by: own_shaper").has("message: ~application's limit")
}

// A reader and its source are one tenant's, and each has a neighbour. Every link carries 100 Gbps.
const (
	reader, readersNeighbour = dev + "/qps/2", dev + "/qps/3"
	far                      = "/v1/hosts/far/devices/d"
	source, sourcesNeighbour = far + "/qps/2", far + "/qps/3"
)

// readFleet has the reader ask for 80 Gbps.
func readFleet(readerEnd, sourceEnd readEnd) string {
	const device = `{name: d, model: %s, link_kbps: 100000000, qps: [{type: RC, pacer: %t, labels: {tenant: a, role: %s}%s}, {type: RC, labels: {tenant: b}}]}`
	reads := `, traffic: {op: read, rate: 80Gbps, message_bytes: 1048576}, peer: {host: far, device: d, qpn: 2}`
	return fmt.Sprintf(`hosts: [{name: h, devices: [`+device+`]}, {name: far, devices: [`+device+`]}]`,
		readerEnd.model, readerEnd.pacer, "reader", reads, sourceEnd.model, sourceEnd.pacer, "source", "")
}

type readEnd struct {
	model string
	pacer bool
}

var (
	inSoftware = readEnd{"mlx5-cx7", true}
	inHardware = readEnd{"bnxt-p7", false}
)

func TestAReadCountsOnceAndOnTheLinksThatItCrosses(t *testing.T) {
	t.Parallel()
	for name, fleet := range map[string]string{
		"a paced reader": readFleet(inSoftware, inHardware),
		"a paced source": readFleet(inHardware, inSoftware),
		"both paced":     readFleet(inSoftware, inSoftware),
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, fleet)
			write := func(qp, rate string) {
				s.do("PATCH "+sim+qp, `{"traffic": {"op": "write", "rate": "`+rate+`", "message_bytes": 1048576}}`)
				s.awaitReports(dev, 2)
				s.awaitReports(far, 2)
			}
			// The data comes in by the reader's link, which has room going out.
			write(readersNeighbour, "18.6Gbps")
			s.get(reader + "/explain").has("held_back_by: nothing")
			s.get("/v1/usage?by=tenant&qp_selector=tenant=a").has("items: [{tx_kbps: 79000000..83000000}]")

			write(sourcesNeighbour, "80Gbps")
			s.get(reader + "/explain").has("held_back_by: link, message: ~peer's link, qp.rx_kbps: 49000000..51000000")
			s.get(sourcesNeighbour + "/explain").has("held_back_by: link")
		})
	}
}

func TestHistoryCountsAReadOnceForItsTenant(t *testing.T) {
	began := time.Now()
	s := start(t, readFleet(inSoftware, inHardware))
	s.put("source", `{"qp_selector": "role=source", "rate": "40Gbps"}`)
	s.awaitReports(far, 2)
	s.get(reader + "/explain").has("held_back_by: peer_shaper")
	s.get("/v1/usage?by=tenant&policy=source").has("items: [{tx_kbps: 39000000..41000000}]")
	// The source's limit counts the data too, so its policy has the bytes and the time held.
	s.await("/v1/history?by=policy", "items: [{value: source, tx_bytes: 1000000000.., peak_kbps: 39000000..42000000}]")
	counted := s.get("/v1/history?tenant=a").number("items.0.tx_bytes")
	if moved := s.get(sim + reader).number("rx_bytes"); counted > moved*1.01 {
		t.Errorf("after %s history has %.0f bytes of the %.0f that were read", time.Since(began), counted, moved)
	}
	if held := s.get("/v1/history?by=policy").number("items.0.limited_seconds"); held == 0 {
		t.Error("the source's policy has not held it")
	}
}

func TestExplainDoesNotGuessAtAPeerThatIsCutOff(t *testing.T) {
	s := start(t, readFleet(inHardware, inHardware))
	s.put("source", `{"qp_selector": "role=source", "rate": "2Gbps"}`)
	s.await(reader+"/explain", "held_back_by: peer_shaper")

	s.fault(far, "partition")
	s.await(far, "connected: false")
	s.get(reader+"/explain").has(`held_back_by: unknown, peer.stale: true`).says("is cut off", `a limit of 2Gbps from policy \"source\"`)
	s.get(source+"/explain").has(`held_back_by: unknown`).says("is cut off", `a limit of 2Gbps from policy \"source\"`)

	s.do("PATCH /v1/hosts/far", `{"maintenance": true}`)
	s.get(reader+"/explain").has(`held_back_by: unknown`).says("is drained", "2Gbps")

	// What its own host shows is still known.
	s.do("PATCH "+sim+reader, `{"traffic": {"op": "write", "rate": "20Gbps"}}`)
	s.put("reader", `{"device_selector": "host=h", "qp_selector": "role=reader", "rate": "1Gbps"}`)
	s.await(reader+"/explain", "held_back_by: own_shaper")
}
