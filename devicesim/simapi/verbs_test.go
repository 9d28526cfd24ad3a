package simapi_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/rdma"
)

// verbsCase is an answer of the modify verb, as Linux 7.3 with rdma-core 65 gives it.
type verbsCase struct {
	ID     string      `json:"id"`
	Driver rdma.Driver `json:"driver"`
	Caps   struct {
		Supported bool      `json:"rate_limit_supported"`
		MinKbps   rdma.Kbps `json:"min_kbps"`
		MaxKbps   rdma.Kbps `json:"max_kbps"`
		Burst     bool      `json:"burst_supported"`
	} `json:"caps"`
	Type          rdma.QPType  `json:"qp_type"`
	From          rdma.QPState `json:"from"`
	To            rdma.QPState `json:"to"`
	RateKbps      uint32       `json:"rate_kbps"`
	MaxBurstBytes uint32       `json:"max_burst_bytes"`
	Expect        string       `json:"expect"`
	Basis         string       `json:"basis"`
}

func (c verbsCase) device() simapi.Device {
	pacing := &simapi.RateLimit{Supported: &c.Caps.Supported, MinKbps: &c.Caps.MinKbps, MaxKbps: &c.Caps.MaxKbps, Burst: &c.Caps.Burst}
	if c.Driver == rdma.Mlx5 && (c.Type == rdma.UD || c.Type == rdma.UC) {
		pacing.QPTypes = []rdma.QPType{rdma.RawPacket, c.Type}
	}
	models := map[rdma.Driver]string{rdma.BnxtRe: devicesim.BnxtP7, rdma.Mlx5: devicesim.Mlx5CX6Dx, rdma.EFA: devicesim.EFA}
	return simapi.Device{Name: c.ID, Model: models[c.Driver], RateLimit: pacing}
}

func TestModifyGivesTheKernelsAnswers(t *testing.T) {
	data, err := os.ReadFile("testdata/verbs-cases.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []verbsCase
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) != 113 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	host := simapi.Host{Name: "h"}
	for _, c := range cases {
		host.Devices = append(host.Devices, c.device())
	}
	b := newBench(t, simapi.Fleet{Hosts: []simapi.Host{host}})

	for _, c := range cases {
		created := call[devicesim.QP](b, "POST h/"+c.ID+"/qps", fmt.Sprintf(`{"type": %q, "state": %q}`, c.Type, c.From))
		path := fmt.Sprintf("h/%s/qps/%d", c.ID, created.QPN)
		body := fmt.Sprintf(`{"rate_kbps": %d, "state": %q}`, c.RateKbps, c.To)
		if c.From == c.To {
			body = fmt.Sprintf(`{"rate_kbps": %d, "max_burst_bytes": %d}`, c.RateKbps, c.MaxBurstBytes)
		}
		got := call[simapi.ModifyResult](b, "POST "+path+"/modify", body).Errno

		wantErrno := rdma.Errno(c.Expect)
		wantState := c.From
		wantRate := uint32(0)
		if c.Expect == "ok" {
			wantErrno = ""
			wantState = c.To
			if !strings.HasSuffix(c.ID, "-deferred") {
				wantRate = c.RateKbps
			}
		}
		if qp := b.qp(path); got != wantErrno || qp.State != wantState || qp.RateKbps != wantRate || qp.Modifies != 1 {
			t.Errorf("%s: errno %q, then %s at %d kbps after %d modifies; want %q, %s and %d after 1\n%s",
				c.ID, got, qp.State, qp.RateKbps, qp.Modifies, wantErrno, wantState, wantRate, c.Basis)
		}
	}
}
