package e2e

import "testing"

// partlyLimited has a QP of the tenant a that can be limited, and one that cannot.
const partlyLimited = `hosts: [{name: h, devices: [
	{name: d, model: bnxt-p7, qps: [{type: RC, labels: {tenant: a}, traffic: {op: write, rate: 10Gbps, message_bytes: 1048576}}]},
	{name: e, model: mlx5-cx7, qps: [{type: RC, labels: {tenant: a}, traffic: {op: write, rate: 10Gbps, message_bytes: 1048576}}]}]}]`

func TestAPolicysHistoryHasTheQPsThatItCannotLimit(t *testing.T) {
	s := start(t, partlyLimited)
	s.put("cap", `{"qp_selector": "tenant=a", "rate": "2Gbps", "allow_partial": true}`)
	s.await("/v1/history?by=policy", "items: [{value: cap, limit_kbps: 2000000, tx_kbps: 11000000..13000000}]")
}
