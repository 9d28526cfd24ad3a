package deployment

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/testtool"
)

type grafanaDashboard struct {
	Templating struct {
		List []struct{ Type, Query string }
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

type series struct {
	Metric map[string]string
	Value  [2]any
}

// scrapeDemo runs a Prometheus that scrapes the demo as two replicas, and returns a way to query it.
func scrapeDemo(t *testing.T) func(query string) ([]series, error) {
	testtool.Require(t, "prometheus")
	demo := testrig.Demo(t, daemon.DemoConfig{})
	config := write(t, "prometheus.yml", fmt.Sprintf(`
scrape_configs:
  - job_name: qpacer
    scrape_interval: 3s
    authorization: {credentials: %q}
    static_configs: [{targets: [%q], labels: {instance: a}}, {targets: [%[2]q], labels: {instance: b}}]
`, demo.AdminToken, strings.TrimPrefix(demo.URL, "http://")))
	address := testrig.FreeAddress(t)
	serve(t, "prometheus", "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", address)
	return func(query string) ([]series, error) {
		answer, err := http.PostForm("http://"+address+"/api/v1/query", url.Values{"query": {query}})
		if err != nil {
			return nil, err
		}
		defer answer.Body.Close()
		var body struct {
			Error string
			Data  struct{ Result []series }
		}
		if err := json.NewDecoder(answer.Body).Decode(&body); err != nil {
			return nil, err
		}
		if body.Error != "" {
			t.Fatalf("%s: %s", query, body.Error)
		}
		if len(body.Data.Result) == 0 {
			return nil, fmt.Errorf("%s gives nothing", query)
		}
		return body.Data.Result, nil
	}
}

func TestGrafanasQueriesRunOnPrometheus(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(deploy + "grafana-dashboard.json")
	testrig.Check(t, err)
	var dashboard grafanaDashboard
	testrig.Check(t, json.Unmarshal(text, &dashboard))
	query := scrapeDemo(t)
	gives := func(expr string, labels ...string) (result []series) {
		await.Within(t, patience, func() (err error) { result, err = query(expr); return err })
		for _, label := range labels {
			if slices.ContainsFunc(result, func(s series) bool { return s.Metric[label] == "" }) {
				t.Errorf("%s gives no label %q", expr, label)
			}
		}
		return result
	}
	gives("sum(up) == 2")

	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			metric, label, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(variable.Query, "label_values("), ")"), ", ")
			gives(metric, label)
		}
	}
	variables := strings.NewReplacer("$policy", ".*", "$host", ".*", "$__rate_interval", "1m")
	figures := map[string]any{}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			var labels []string
			for _, match := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				labels = append(labels, match[1])
			}
			if result := gives(variables.Replace(target.Expr), labels...); figures[panel.Title] == nil {
				figures[panel.Title] = result[0].Value[1]
			}
		}
	}
	// The two replicas must not count twice, and the demo's budget is 60Gbps.
	if got := figures["Budget, granted and used"]; got != "60000000000" {
		t.Errorf("the budget is %v bit/s", got)
	}
	got := figures["QPs"]
	want := gives(`qpacer_qps{instance="a"}`)[0].Value[1]
	if got != want {
		t.Errorf("there are %v QPs, want %v", got, want)
	}
}
