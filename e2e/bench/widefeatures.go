package main

import "slices"

// use is a feature without its way.
type use struct {
	do, shows string
	growth    growth
}

// allFeatures puts the writes last, so that the reads find a quiet fleet.
func allFeatures() []feature {
	by := func(w way, asTenant bool, uses []use) (features []feature) {
		for _, u := range uses {
			features = append(features, feature{way: w, do: u.do, shows: u.shows, growth: u.growth, asTenant: asTenant})
		}
		return features
	}
	return slices.Concat(
		by(byAPI, false, apiReads), by(byAPI, true, tenantsAPIReads),
		by(byCLI, false, cliReads), by(byCLI, true, tenantsCLIReads),
		by(inDashboard, false, pages), by(inDashboard, true, tenantsPages),
		by(byAPI, false, apiWrites), by(byCLI, false, cliWrites), by(byCLI, true, tenantsCLIWrites),
	)
}

const (
	devicePath = "/hosts/{host}/devices/{device}"
	qpPath     = devicePath + "/qps/{qpn}"
)

var apiReads = []use{
	{"GET /v1/fleet", `"hosts"`, flat},
	{"GET /v1/policies", `"job-j1"`, linear},
	{"GET /v1/policies/job-j7", `"state"`, flat},
	{"GET /v1/policies/tenant-t7", `"granted_kbps"`, flat},
	{"GET /v1/policies/racks", `"granted_kbps"`, linear},
	{"GET /v1/policies/job-j7/groups", `"enforced"`, flat},
	{"GET /v1/policies/racks/groups", `"enforced"`, linear},
	{"GET /v1/policies/racks/pools", `"r0"`, linear},
	{"GET /v1/policies/tenant-t7/grants", `"gpu-`, flat},
	{"GET /v1/policies/job-j7/holders", `"items"`, flat},
	{"GET /v1/policies/job-j8/revisions", `"2Gbps"`, flat},
	{"GET /v1/hosts", `"gpu-0001"`, flat},
	{"GET /v1/devices", `"gpu-0001"`, flat},
	{"GET /v1" + devicePath, `"capabilities"`, flat},
	{"GET /v1" + devicePath + "/counters", `"ports"`, flat},
	{"GET /v1/qps", `"qpn"`, flat},
	{"GET /v1/qps?qp_selector=job=j7", `"j7"`, flat},
	{"GET /v1/qps?qp_selector=job=typo", `"note"`, linear},
	{"GET /v1/qps?status=unsupported", `"unsupported"`, flat},
	{"GET /v1" + qpPath + "/explain", `"job-j7"`, flat},
	{"GET /v1/usage?by=tenant", `"tx_kbps"`, linear},
	{"GET /v1/usage?by=host&qp_selector=tenant=t7", `"{host}"`, flat},
	{"GET /v1/findings", `"unlimited_traffic"`, linear},
	{"GET /v1/history?by=tenant&tenant=t7", `"points"`, flat},
	{"GET /v1/events", `"kind"`, flat},
	{"GET /v1/events?policy=job-j8", `"job-j8"`, flat},
	{"GET /v1/audit", `"policies/`, flat},
	{"GET /metrics?counters=false", "qpacer_policy_state", linear},
	{"GET /metrics", "qpacer_port_hw_total", linear},
}

var tenantsAPIReads = []use{
	{"GET /v1/fleet", `"hosts"`, flat},
	{"GET /v1/qps", `"t7"`, flat},
	{"GET /v1/usage?by=job", `"j7"`, flat},
	{"GET /v1/events", `"items"`, flat},
}

var cliReads = []use{
	{"get policies", "tenant-t7", linear},
	{"get policies -o yaml", "name: tenant-t7", linear},
	{"get policy job-j7", "job=j7", flat},
	{"get policy tenant-t7", "{host}", linear},
	{"get policy racks", "{host}", linear},
	{"get hosts", "{host}", linear},
	{"get devices", "{host}", linear},
	{"get devices -o json", "{host}", linear},
	{"get qps {host}", "j7", flat},
	{"get qps --qps tenant=t7", "j7", flat},
	{"get qps -o csv", "j7", linear},
	{"get fleet -o yaml --devices rack=r1", "sim-gpu-0020", flat},
	{"get findings", "unlimited_traffic", linear},
	{"get usage --by job", "j7", linear},
	{"get events", "KIND", flat},
	{"get audit", "job-j8", flat},
	{"get tokens", "t7", flat},
	{"explain {host}/{device}/{qpn}", "job-j7", flat},
	{"top --once", "tenant-t7", linear},
	{"report", "t7", linear},
	{"report --by policy --from 30d", "job-j7", linear},
	{"report --from 30d --step 1d -o csv", "t7", linear},
	{"report --tenant t7 --from 24h --step 5m", "t7", flat},
	{"diff -f all.yaml --owner git --prune", "~ policy job-j8", linear},
	{"diff -f lowered.yaml --owner git", "~ policy job-j7", linear},
	{"cap noisy 1Gbps --qps job=j7 --allow-partial --dry-run", "Dry run", flat},
	{"label host {host} rack=r0 --dry-run", "Dry run", flat},
}

var tenantsCLIReads = []use{
	{"top --once", "t7", flat},
	{"explain {host}/{device}/{qpn}", "job-j7", flat},
	{"report --from 30d", "t7", flat},
}

var pages = []use{
	{"/", "#usage .bar", flat},
	{"/ui/policies", "tbody .badge", flat},
	{"/ui/policies?show=attention", "tbody .badge", flat},
	{"/ui/policies/job-j7", "#plot canvas", flat},
	{"/ui/policies/tenant-t7", "#grants .bar", flat},
	{"/ui/policies/racks", "#pools .bar", flat},
	{"/ui/policies/job-j7/edit", "#rate", flat},
	{"/ui/policies/job-j7/delete", "[name=confirm]", flat},
	{"/ui/cap?by=job&value=j7", "#plan", flat},
	{"/ui/tenants", "#tenants .bar", flat},
	{"/ui/tenants?range=30d", "#tenants .bar", flat},
	{"/ui/tenants/t7", "#parts tbody a", flat},
	{"/ui/events", "#events .name", flat},
	{"/ui/findings", "#findings .critical", flat},
	{"/ui/devices", "tbody .connected", flat},
	{"/ui" + devicePath, ".counters dd", flat},
	{"/ui/qps", "tbody .enforced", flat},
	{"/ui/qps?qp_selector=job%3Dj7", "tbody .enforced", flat},
	{"/ui" + qpPath, "#verdict", flat},
}

var tenantsPages = []use{
	{"/", "#usage .bar", flat},
	{"/ui/qps", "tbody .enforced", flat},
}

var apiWrites = []use{
	{`PATCH /v1/policies/job-j7?dry_run=true {"rate":"1Gbps"}`, `"plan"`, flat},
	{`PATCH /v1/policies/tenant-t7?dry_run=true {"rate":"100Gbps"}`, `"plan"`, flat},
	{`PATCH /v1/policies/job-j7?wait=2m {"rate":"{n}0Mbps"}`, `"waiting":0`, flat},
	{`PATCH /v1/hosts/{host} {"labels":{"round":"n{n}"}}`, `"n{n}"`, flat},
}

var cliWrites = []use{
	{"token create ci-{n} --role viewer", "ci-{n}", flat},
	{"label device {host}/{device} round=n{n}", "n{n}", flat},
	{"cap noisy {n}0Mbps --qps job=j6 --allow-partial", "policy noisy", flat},
	{"rollback job-j8", "policy job-j8 updated", flat},
	{"delete policy job-j{n}", "policy job-j{n} deleted", flat},
	{"drain gpu-00{n}", "gpu-00{n}", flat},
	{"apply -f few-{parity}.yaml --owner git", "policy job-j0 updated", linear},
}

var tenantsCLIWrites = []use{
	{"cap own {n}Mbps --qps job=j7 --allow-partial --clamp", "policy t7:own", flat},
}
