package simapi_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"qpacer/devicesim"
	"qpacer/wire"
)

func TestStepsInAFleetFileAndThroughTheRoutes(t *testing.T) {
	b := newBench(t, parse(t, `hosts: [{name: h, count: 2, devices: [{name: d, model: bnxt-p7, qps: [
		{count: 2, type: RC, traffic: {rate: 8Mbps, step_bytes: 100000, pause: 800ms, in_turn: true}}]}]}]`))
	b.must("POST h-2/d/qps", `{"type": "RC", "traffic": {"rate": "8Mbps", "step_bytes": 1000, "pause": "1s"}}`)
	b.pass(3150 * time.Millisecond)
	qps := call[wire.List[devicesim.QP]](b, "GET /sim/v1/qps", "").Items
	for i, want := range []struct {
		steps   uint64
		seconds float64
	}{{4, 0.4}, {3, 0.6}, {4, 0.4}, {3, 0.6}, {4, 0.004}} {
		if qps[i].Steps != want.steps || qps[i].StepSeconds != want.seconds {
			t.Errorf("QP %d of %s has made %d steps in %g s, want %+v", qps[i].QPN, qps[i].Host, qps[i].Steps, qps[i].StepSeconds, want)
		}
	}
	const shown = `"traffic":{"op":"send","rate":"8Mbps","message_bytes":65536,"step_bytes":100000,"pause":"800ms","in_turn":true}`
	if got := b.must("GET h-1/d/qps/2", ""); !strings.Contains(strings.Join(strings.Fields(got), ""), shown) {
		t.Errorf("the QP reads %s", got)
	}
}

func TestBadStepsAreRefusedWithTheFix(t *testing.T) {
	b := newBench(t, parse(t, smallFleet))
	for keys, want := range map[string]string{
		`"pause": "1s"`:                       "traffic.pause: only steps have one",
		`"in_turn": true`:                     "traffic.in_turn: only steps",
		`"step_bytes": 0`:                     "traffic.step_bytes: use 1 to",
		`"step_bytes": 18446744073709551615`:  "traffic.step_bytes: use 1 to",
		`"step_bytes": 1, "pause": "800"`:     "traffic.pause",
		`"step_bytes": 1, "pause": "-1s"`:     "traffic.pause",
		`"step_bytes": 1, "pause": "100000h"`: "traffic.pause",
	} {
		status, answer := b.send("PATCH gpu-1/bnxt_re0/qps/2", `{"traffic": {"rate": "1Gbps", `+keys+`}}`)
		if status != http.StatusBadRequest || !strings.Contains(answer, want) {
			t.Errorf("%s gives %d %s", keys, status, answer)
		}
	}
}
