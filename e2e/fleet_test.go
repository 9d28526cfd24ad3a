package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTheFleetAsItsHostsDescribeIt(t *testing.T) {
	s := start(t, mixedFleet)
	s.get("/v1/fleet").has("hosts: 4, hosts_connected: 4, devices: 4, qps: 10")
	s.get("/v1/hosts/gpu-1").has("name: gpu-1, labels: {rack: r1}, connected: true, last_seen: ~Z")
	s.get(gpu1).has(`host: gpu-1, name: bnxt_re0, source: simulated, driver: bnxt_re, model: bnxt-p7, firmware: ~., node_guid: "~:", labels.len: 0, observed_at: ~Z,
		capabilities: {max_qp: 131073, max_qp_wr: 4351, max_mr_size: 1.., link_kbps: 400000000, integrity_offload: false,
			rate_limit: {supported: true, min_kbps: 8000, max_kbps: 100000000, qp_types: [RC], burst: false}}`)
	s.get(cloud).has("driver: efa, capabilities: {max_qp: 256, max_pd: 256, max_cq: 512, max_ah: 1024, max_mr: 262144, rate_limit.supported: false}")
}

func TestLabelsOutlastTheHostsOwn(t *testing.T) {
	const fleet = "hosts: [{name: h, labels: {rack: r1, spare: x, kept: y}, devices: [{name: d, model: mlx5-cx7, qps: [{type: RAW_PACKET}]}]}]"
	s := start(t, fleet)
	s.put("p", `{"device_selector": "rack=r2", "rate": "1Gbps"}`).has("status.state: idle")
	const move = `{"labels": {"rack": "r2", "spare": null}}`
	s.storesNothing(func() {
		s.do("PATCH /v1/hosts/h?dry_run=true", move).has("labels.rack: r2, plan: {qps.enforced: 1, changes.lowered: 1}")
		s.do("PATCH "+dev+"?dry_run=true", move).has("labels.rack: r2, plan.changes.lowered: 1")
	})
	s.do("PATCH /v1/hosts/h", move)
	s.get("/v1/policies/p" + wait).has("status: {state: enforced, qps.enforced: 1}")
	s.get(sim + dev + "/qps/2").has("rate_kbps: 1000000")

	s.powerOff()
	s.simulate(fleet)
	s.get("/v1/hosts/h").has("labels: {rack: r2, spare: absent, kept: y}")
	s.get("/v1/policies/p" + wait).has("status.state: enforced")
	s.get(sim + dev + "/qps/2").has("rate_kbps: 1000000")

	// The device's labels stand over its host's.
	s.do("PATCH "+dev, `{"labels": {"rack": "r3"}}`).has("plan.changes.lifted: 1")
	s.get("/v1/policies/p" + wait).has("status.state: idle")
	s.get(sim + dev + "/qps/2").has("rate_kbps: 0")
	s.do("PATCH "+dev, `{"labels": {"rack": null}}`).has("labels.len: 0")
	s.get("/v1/policies/p" + wait).has("status.state: enforced")
}

func TestDeclareAndDelete(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC}]"))
	const card = "/v1/hosts/lab/devices/card"
	s.send("PUT "+card, `{"driver": "irdma"}`).is(201).
		has("host: lab, name: card, source: declared, driver: irdma, connected: false, model: null, node_guid: null, capabilities: {max_qp: null, rate_limit: null}")
	s.get("/v1/hosts/lab").has("connected: false, last_seen: null, devices: 1")
	s.get(card + "/counters").has("device.len: 0, ports: []")
	s.send("PUT "+card, `{"driver": "irdma", "capabilities": {"max_qp": 7}}`).is(200).has("capabilities.max_qp: 7")
	s.send("DELETE "+card, "").is(204)
	s.send("GET "+card, "").fails(404, "card")
	s.send("DELETE /v1/hosts/lab", "").is(204)
	s.send("DELETE /v1/hosts/lab", "").fails(404, "lab")

	s.put("p", capAll)
	s.storesNothing(func() {
		s.send("PUT "+dev, `{"driver": "mlx5"}`).fails(409, "connected")
		s.send("DELETE "+dev, "").fails(409, "connected")
		s.send("DELETE /v1/hosts/h", "").fails(409, "connected")
		s.send("POST /v1/hosts/h/import", "hca_id: d\n\tvendor_id: 0x14e4\n").fails(409, "connected")
	})

	s.powerOff()
	s.get(dev + "/qps/2").has("stale: true")
	s.storesNothing(func() {
		s.send("PUT "+dev, `{"driver": "mlx5"}`).fails(409, "delete it first")
		s.send("POST /v1/hosts/h/import", "hca_id: d\n\tvendor_id: 0x14e4\n").fails(409, "delete it first")
	})
	s.get("/v1/policies/p").has("status: {state: degraded, hosts.disconnected: 1}")
	s.get("/v1/findings").has(`items: [{code: host_disconnected, severity: critical, host: h, device: ""}]`)
	s.send("DELETE /v1/hosts/h", "").is(204)
	s.get("/v1/fleet").has("hosts: 0, devices: 0, qps: 0")
	s.get("/v1/findings").has("items: []")
	s.get("/v1/policies/p").has("status.state: idle")
}

func TestFilters(t *testing.T) {
	s := start(t, mixedFleet)
	s.put("a", `{"qp_selector": "tenant=a", "rate": "1Gbps", "allow_partial": true}`)
	s.put("video", `{"qp_selector": "tenant=video", "rate": "1Gbps"}`)
	for path, hosts := range map[string]string{
		"/v1/devices?device_selector=driver=bnxt_re":                 "gpu-1, gpu-2",
		"/v1/devices?device_selector=rack+in+(r1,r2),host!=gpu-1":    "gpu-2, store",
		"/v1/devices?device_selector=!rack":                          "cloud",
		"/v1/devices?device_selector=model=mlx5-cx6dx,device=mlx5_0": "store",
		"/v1/devices?device_selector=rack=none":                      "",
		"/v1/qps?policy=video":                                       "store, store",
		"/v1/qps?policy=a&status=unsupported":                        "cloud, store",
		"/v1/qps?status=unmanaged":                                   "gpu-1, gpu-2",
		"/v1/qps?status=enforced&device_selector=host=gpu-2":         "gpu-2, gpu-2",
		"/v1/qps?qp_selector=type=srd":                               "cloud",
		"/v1/qps?policy=nobody":                                      "",
		gpu1 + "/qps?qp_selector=tenant=b":                           "gpu-1",
	} {
		s.get(path).has("items.*.host: [" + hosts + "], next: absent")
	}
}

func TestEveryListPagesWithNoGapsOrRepeats(t *testing.T) {
	// These names sort differently as pairs and as paths, and in most collations.
	names := []string{"a", "a-1", "a.1", "A_b", "a0", "B", "b"}
	fleet := "hosts:"
	for _, name := range names {
		fleet += fmt.Sprintf(`
  - {name: %s, devices: [{name: d, model: bnxt-p7, rate_limit: {slots: 11}, qps: [{count: 5, type: RC}, {type: RC, labels: {x: y}}, {count: 5, type: RC}, {type: RC, state: INIT}]},
      {name: d-1, model: efa}, {name: D, model: mlx5-cx6dx, qps: [{type: RAW_PACKET}]}]}`, name)
	}
	t.Parallel()
	s := newSystem(t)
	s.interval = time.Hour // a measurement would move a host in the list of usage
	s.simulate(fleet)
	for i, name := range names {
		s.put(name, fmt.Sprintf(`{"qp_selector": "n=%d", "rate": "1Gbps"}`, i))
		s.do("PATCH /v1/policies/"+names[0], fmt.Sprintf(`{"priority": %d}`, i+1))
		s.do("POST /v1/tokens", `{"name": "`+name+`", "role": "viewer"}`)
	}
	s.put("budget", `{"device_selector": "driver=bnxt_re", "rate": "77Gbps", "scope": "fleet", "per": "host"}`)
	// Devices that take no command go on holding a deleted policy's limit. They are not the budget's,
	// whose grants and groups would then change between two readings.
	s.put("gone", `{"device_selector": "driver=mlx5", "rate": "1Gbps"}`)
	for _, name := range names {
		s.fault("/v1/hosts/"+name+"/devices/D", "command_timeout")
	}
	s.remove("gone")

	lists := map[string]struct {
		path, key string
		items     int
	}{
		"/v1/hosts":                     {key: "name", items: 7},
		"/v1/devices":                   {key: "host name", items: 21},
		"/v1/qps":                       {key: "host device qpn", items: 91},
		"/v1/policies":                  {key: "name", items: 8},
		"/v1/tokens":                    {key: "name", items: 7},
		"/v1/audit":                     {key: "id", items: 24},
		"/v1/findings":                  {"/v1/findings?code=slots_low", "code host device", 7},
		"/v1/usage":                     {"/v1/usage?by=host", "value", 7},
		"/v1/policies/{name}/revisions": {"/v1/policies/a/revisions", "revision", 8},
		"/v1/policies/{name}/grants":    {"/v1/policies/budget/grants", "host", 7},
		"/v1/policies/{name}/groups":    {"/v1/policies/budget/groups", "status", 2},
		"/v1/policies/{name}/pools":     {"/v1/policies/budget/pools", "pool", 7},
		"/v1/policies/{name}/holders":   {"/v1/policies/gone/holders", "host", 7},
		"/v1/events":                    {"/v1/events?kind=policy.update", "time", 7},
		"/sim/v1/devices":               {key: "host name", items: 21},
		"/sim/v1/qps":                   {key: "host device qpn", items: 91},

		"/v1/hosts/{host}/devices/{device}/qps":     {"/v1/hosts/a/devices/d/qps", "qpn", 12},
		"/sim/v1/hosts/{host}/devices/{device}/qps": {"/sim/v1/hosts/a/devices/d/qps", "qpn", 12},
	}
	for _, spec := range []*specification{controlSpec(), simulatorSpec()} {
		for route, operation := range spec.operations {
			answer := operation.Responses.Status(200)
			if answer == nil || answer.Value.Content["application/json"] == nil || !strings.Contains(answer.Value.Content["application/json"].Schema.Ref, "List") {
				continue
			}
			pattern := strings.TrimPrefix(route, "GET ")
			list, covered := lists[pattern]
			if !covered {
				t.Errorf("add %s to this test", route)
				continue
			}
			if list.path == "" {
				list.path = pattern
			}
			whole := s.keysByPage(list.path, list.key, 1000)
			if distinct := len(slices.Compact(slices.Sorted(slices.Values(whole)))); distinct != list.items || len(whole) != list.items {
				t.Errorf("%s has %q, want %d distinct", list.path, whole, list.items)
			}
			for _, limit := range []int{1, 7} {
				if paged := s.keysByPage(list.path, list.key, limit); !slices.Equal(paged, whole) {
					t.Errorf("%s by %d:\n got %q\nwant %q", list.path, limit, paged, whole)
				}
			}
		}
	}

	// A cursor outlasts the item that it names.
	next := s.get("/v1/policies?limit=2").has("items.*.name: [A_b, B]").text("next")
	s.remove("B")
	s.get("/v1/policies?limit=1&cursor=" + next).has("items.*.name: [a]")
	s.send("GET /v1/hosts?cursor="+next, "").fails(400, "cursor")
}

// keysByPage reads a whole list, and returns some fields of each item.
func (s *system) keysByPage(path, fields string, limit int) (keys []string) {
	s.t.Helper()
	if !strings.Contains(path, "?") {
		path += "?"
	}
	for cursor := ""; cursor != absent; {
		page := s.get(fmt.Sprintf("%s&limit=%d&cursor=%s", path, limit, cursor)).has(fmt.Sprintf("items.len: 1..%d", limit))
		for _, item := range page.items() {
			key := ""
			for field := range strings.FieldsSeq(fields) {
				key += item.text(field) + " "
			}
			keys = append(keys, key)
		}
		cursor = page.text("next")
		if len(keys) > 1000 {
			s.t.Fatalf("%s does not end", path)
		}
	}
	return keys
}
