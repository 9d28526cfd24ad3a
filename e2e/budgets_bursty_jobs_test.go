package e2e

import (
	"fmt"
	"testing"

	"qpacer/e2e/await"
)

// sendingInTurn is one process whose eight QPs send in turn, each for 40 ms at 4Gbps.
func sendingInTurn(comm string, pacer bool) string {
	return fmt.Sprintf(`{count: 8, type: RC, pacer: %t, comm: %s, labels: {tenant: a},
		traffic: {rate: 50Gbps, step_bytes: 20000000, in_turn: true}}`, pacer, comm)
}

const budgetOf4 = `{"match_all": true, "rate": "4Gbps", "scope": "fleet"}`

// sumOfLimits adds up the simulated QPs' limits in one snapshot, and counts a shared shaper once.
func (s *system) sumOfLimits(query string) (sum float64) {
	s.t.Helper()
	counted := map[string]bool{}
	for _, qp := range s.get("/sim/v1/qps" + query).items() {
		if qp.match("shaper_id: absent") == nil {
			sum += qp.number("rate_kbps")
		} else if id := qp.text("shaper_id"); !counted[id] {
			counted[id] = true
			sum += qp.number("shaper_kbps")
		}
	}
	return sum
}

func (s *system) awaitSumOfLimits(query string, least, most float64) {
	s.t.Helper()
	await.Until(s.t, func() error {
		if sum := s.sumOfLimits(query); sum < least || sum > most {
			return fmt.Errorf("the limits of /sim/v1/qps%s add up to %.0f, want %.0f to %.0f", query, sum, least, most)
		}
		return nil
	})
}

// awaitSteps returns once a QP has made so many more steps, and checks something all the while.
func (s *system) awaitSteps(qp string, steps float64, check func()) {
	s.t.Helper()
	want := fmt.Sprintf("steps: %.0f..", s.get(sim+qp).number("steps")+steps)
	await.Until(s.t, func() error {
		check()
		return s.get(sim + qp).match(want)
	})
}

// awaitHeldInHistory waits for the first policy to have been held at its limit for a second.
func (s *system) awaitHeldInHistory(want string) {
	s.t.Helper()
	await.Until(s.t, func() error {
		history := s.get("/v1/history?by=policy&points=false")
		if err := history.match(want); err != nil {
			return err
		}
		if held := history.field("items.0").number("limited_seconds"); held < 1 {
			return fmt.Errorf("it was held for %g s", held)
		}
		return nil
	})
}

func TestEachTurnHasTheWholeBudgetWhichCountsOnce(t *testing.T) {
	t.Parallel()
	for _, model := range []string{"mlx5-cx7", "bnxt-p7"} {
		t.Run(model, func(t *testing.T) {
			s := start(t, oneDevice("model: "+model+", qps: ["+sendingInTurn("job", true)+"]"))
			s.put("b", budgetOf4).has("status: {state: enforced, qps.enforced: 8}")
			s.awaitSumOfLimits("", 4e6, 4e6)
			s.awaitSteps(dev+"/qps/9", 3, func() { s.get(sim + dev + "/qps/9").has("rate_kbps: 4000000, shaper_kbps: 4000000") })

			s.await(dev+"/qps/2", "shaper: {applied_kbps: 4000000, shared_by: 8}")
			s.await("/v1/usage?by=tenant", "items: [{limited_qps: 8, limit_kbps: 4000000, tx_kbps: 3900000..4100000}]")
			s.await(dev+"/qps/2/explain", "held_back_by: own_shaper").says("a share of 4Gbps", "shared by 8 QPs")
			s.awaitHeldInHistory("items: [{value: b, limit_kbps: 3000000..4000000}]")
			s.get("/v1/findings").has("items: []")

			// A host that is cut off is charged for the shaper once too.
			s.fault(dev, "partition")
			s.await(dev, "connected: false")
			s.do("PATCH /v1/policies/b", `{"per": "rack"}`).has("status: {stale_kbps: 4000000, overcommit_kbps: 0}")
		})
	}
}

func TestACapHoldsWithinASharedShaper(t *testing.T) {
	s := start(t, oneDevice(`model: mlx5-cx7, qps: [
		{type: RC, pacer: true, comm: job, labels: {n: capped}, `+flooding+`}, {type: RC, pacer: true, comm: job, `+flooding+`},
		{type: RC, pacer: true, comm: job, traffic: {rate: 10Mbps}}]`))
	s.put("cap", `{"qp_selector": "n=capped", "rate": "100Mbps"}`)
	s.put("b", budgetOf4)
	s.await(dev+"/qps", `items: [
		{tx_kbps: 98000..102000, shaper: {applied_kbps: 100000, shared_by: 3, shared_kbps: 4000000}},
		{tx_kbps: 3800000..4000000, shaper.applied_kbps: 4000000}, {shaper.shared_by: 3}]`)
	s.await("/v1/usage?by=host", "items: [{limit_kbps: 3999998..4000000}]")
	s.await(dev+"/qps/2/explain", "held_back_by: own_shaper").says("a limit of 100Mbps")
	s.await(dev+"/qps/3/explain", "held_back_by: own_shaper").says("shared by 3 QPs")
	s.get(dev + "/qps/4/explain").has("held_back_by: nothing")
}

func TestExplainTellsTwoProcessesShapersApart(t *testing.T) {
	s := start(t, oneDevice(`model: mlx5-cx7, qps: [
		{count: 2, type: RC, pacer: true, comm: busy, `+flooding+`}, {count: 2, type: RC, pacer: true, comm: busier, `+flooding+`}]`))
	s.put("b", budgetOf4)
	await.Until(s.t, func() error {
		return s.get(dev + "/qps/2/explain").match(`message: "~of the 2Gbps that fill a share of 2Gbps"`)
	})
}

func TestAJobKeepsItsShareThroughItsPausesAndLendsItOnceIdle(t *testing.T) {
	t.Parallel()
	for model, pacer := range map[string]bool{"mlx5-cx7": true, "bnxt-p7": false} {
		t.Run(model, func(t *testing.T) {
			const job, bulk = "?label=tenant=job", "?label=tenant=bulk"
			s := start(t, oneDevice(fmt.Sprintf(`model: %s, qps: [
				{count: 4, type: RC, pacer: %[2]t, comm: job, labels: {tenant: job}, traffic: {rate: 50Gbps, step_bytes: 20000000, pause: 700ms}},
				{type: RC, pacer: %[2]t, comm: bulk, labels: {tenant: bulk}, `+flooding+`}]`, model, pacer)))
			s.put("b", `{"match_all": true, "rate": "4Gbps", "scope": "fleet", "share_by": "tenant"}`)
			s.awaitSteps(dev+"/qps/2", 2, func() {})
			s.awaitSumOfLimits(job, 1.8e6, 2e6)
			s.awaitSteps(dev+"/qps/2", 3, func() {
				kept := s.sumOfLimits(job)
				all := s.sumOfLimits("")
				if kept < 1.8e6 || all > 4e6 {
					t.Fatalf("the job has %.0f of its 2000000 kbps, and all have %.0f", kept, all)
				}
			})

			for qpn := 2; qpn < 6; qpn++ {
				s.do(fmt.Sprintf("PATCH %s/qps/%d", sim+dev, qpn), `{"traffic": null}`)
			}
			s.awaitSumOfLimits(bulk, 3.8e6, 4e6)
		})
	}
}
