package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"qpacer/internal/plumbing/testtool"
)

// metricsOfEveryKind scrapes a fleet that has a cap, a budget, traffic and counters.
func metricsOfEveryKind(t *testing.T) (*system, *answer) {
	s := start(t, mixedFleet)
	s.put("a", `{"qp_selector": "tenant=a", "rate": "1Gbps", "allow_partial": true}`)
	s.put("video", `{"qp_selector": "tenant=video", "rate": "8Gbps", "scope": "fleet"}`)
	s.do("PUT /v1/hosts/lab/devices/d", `{"driver": "irdma"}`)
	for _, device := range []string{gpu1, mlx5, cloud} {
		s.await(device+"/counters", "ports.len: 1")
	}
	return s, s.get("/metrics")
}

func promtool(t *testing.T, input string, arguments ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), testtool.Require(t, "promtool"), arguments...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", arguments, err, output)
	}
}

func TestMetrics(t *testing.T) {
	s, metrics := metricsOfEveryKind(t)
	metrics.says(`qpacer_policy_qps{policy="a",status="enforced"} 4`, `qpacer_policy_qps{policy="a",status="unsupported"} 2`,
		`qpacer_policy_state{policy="a",state="partial"} 1`, `qpacer_hosts{connected="true"} 4`, `qpacer_hosts{connected="false"} 1`,
		`qpacer_devices{driver="irdma",source="declared"} 1`, `qpacer_device_hw_total{host="cloud",device="efa_0",name="submitted_cmds"}`,
		`qpacer_http_requests_total{code="201",method="PUT",route="/v1/policies/{name}"} 2`)
	if strings.Contains(metrics.body, "qpn") || strings.Contains(s.get("/metrics?counters=false").body, "_hw_total") {
		t.Error("there are series for single QPs, or counters that were not asked for")
	}
	promtool(t, metrics.body, "check", "metrics")
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "test", "rules", "../deploy/alerts_test.yml")
}

func TestAlertsAndTheManualNameRealMetrics(t *testing.T) {
	_, metrics := metricsOfEveryKind(t)
	rules := readFile(t, "../deploy/alerts.yml")
	manual := readFile(t, "../docs/reference/monitoring.md")
	used := regexp.MustCompile(`(qpacer_\w+)(?:\{(\w+="[^"]*")[,}])?`).FindAllStringSubmatch(rules, -1)
	if len(used) == 0 {
		t.Fatal("the rules use no metric")
	}
	for _, use := range used {
		if !regexp.MustCompile(`(?m)^` + use[1] + `[{ ].*` + regexp.QuoteMeta(use[2])).MatchString(metrics.body) {
			t.Errorf("the rules use %s, which is not served", use[0])
		}
	}
	for _, family := range regexp.MustCompile(`# TYPE (qpacer_\w+)`).FindAllStringSubmatch(metrics.body, -1) {
		if !strings.Contains(manual, "`"+family[1]+"`") {
			t.Errorf("docs/reference/monitoring.md lacks %s", family[1])
		}
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		if !strings.Contains(manual, alert[1]) || !strings.Contains(readFile(t, "../deploy/alerts_test.yml"), "alertname: "+alert[1]) {
			t.Errorf("%s lacks its line in the manual, or its test", alert[1])
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAnAdminCanProfileAReplica(t *testing.T) {
	s := start(t, "")
	s.get("/debug/pprof/").says("heap")
	s.get("/debug/pprof/goroutine?debug=1").says("follow the database")
	if profile := s.get("/debug/pprof/profile?seconds=1").body; !strings.HasPrefix(profile, "\x1f\x8b") {
		t.Errorf("a CPU profile begins %.20q, and not as gzip does", profile)
	}
	s.send("GET /debug/pprof/cmdline", "").fails(400, "profile")
	s.send("GET /debug/pprof/profile?seconds=301", "").fails(400, "seconds")
}
