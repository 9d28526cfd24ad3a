package rules

import (
	"strings"
	"testing"

	"qpacer/policy"
	"qpacer/rdma"
)

func TestCompileNormalises(t *testing.T) {
	for _, spec := range []policy.Spec{
		{Rate: "2500 mbit/s"}, {RateKbps: new(rdma.Kbps(2_500_000))}, {Rate: "2.5Gbps", RateKbps: new(rdma.Kbps(2_500_000)), Scope: "QP"},
	} {
		spec.Name = "p"
		spec.QPSelector = " tenant=a "
		p, err := Compile(spec, 1)
		want := policy.Spec{Name: "p", QPSelector: "tenant=a", Rate: "2.5Gbps", RateKbps: new(rdma.Kbps(2_500_000)), Scope: policy.ScopeQP}
		if err != nil || !p.Equal(want) {
			t.Errorf("%+v: got %+v, %v", spec, p, err)
		}
	}
}

func TestCompileNamesTheField(t *testing.T) {
	for _, c := range []struct {
		field string
		edit  func(*policy.Spec)
	}{
		{"name", func(s *policy.Spec) { s.Name = "a/b" }},
		{"description", func(s *policy.Spec) { s.Description = "a\x00" }},
		{"owner", func(s *policy.Spec) { s.Owner = strings.Repeat("x", policy.MaxOwnerBytes+1) }},
		{"scope", func(s *policy.Spec) { s.Scope = "rack" }},
		{"scope", func(s *policy.Spec) {
			s.Scope = policy.ScopeFleet
			s.Rate = policy.Unlimited
		}},
		{"rate", func(s *policy.Spec) { s.Rate = "" }},
		{"rate", func(s *policy.Spec) {
			s.Rate = "4294967296kbps"
			s.Clamp = true
		}},
		{"rate_kbps", func(s *policy.Spec) {
			s.Rate = ""
			s.RateKbps = new(rdma.Kbps(0))
		}},
		{"rate, rate_kbps", func(s *policy.Spec) { s.RateKbps = new(rdma.Kbps(5)) }},
		{"max_burst_bytes", func(s *policy.Spec) {
			s.Rate = policy.Unlimited
			s.MaxBurstBytes = 1
		}},
		{"device_selector, qp_selector", func(s *policy.Spec) { s.QPSelector = " " }},
		{"device_selector", func(s *policy.Spec) { s.DeviceSelector = "type=RC" }},
		{"device_selector", func(s *policy.Spec) { s.DeviceSelector = "rack in (r1" }},
		{"qp_selector", func(s *policy.Spec) { s.QPSelector = "driver=mlx5" }},
		{"qp_selector", func(s *policy.Spec) { s.QPSelector = "type in (RC,DC)" }},
		{"qp_selector", func(s *policy.Spec) { s.QPSelector = "tenant=a\x00,job=b" }},
		{"qp_selector", func(s *policy.Spec) { s.QPSelector = strings.Repeat("a,", MaxSelectorBytes) + "a" }},
	} {
		spec := policy.Spec{Name: "p", QPSelector: "tenant=a", Rate: "1Gbps"}
		c.edit(&spec)
		if _, err := Compile(spec, 1); err == nil || !strings.HasPrefix(err.Error(), c.field) {
			t.Errorf("%.200v: got %v, want an error about %s", spec, err, c.field)
		}
	}
}

func FuzzSelectors(f *testing.F) {
	for _, seed := range []string{"tenant=a,!spare", "type notin (rc,UD)", "n>5", "a in ()", "host"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Compile(policy.Spec{Name: "p", DeviceSelector: text, Rate: "1Gbps"}, 1)
		if err != nil {
			p, err = Compile(policy.Spec{Name: "p", QPSelector: text, Rate: "1Gbps"}, 1)
		}
		if err != nil {
			return
		}
		// Text that is accepted must narrow something: a selector that is silently empty limits the fleet.
		if len(p.devices.selector)+len(p.qps.selector) == 0 {
			t.Fatalf("%q selects everything", text)
		}
		if again, err := Compile(p.Spec, 1); err != nil || !again.Equal(p.Spec) {
			t.Fatalf("%q does not read back: %v", text, err)
		}
		device := bnxt()
		NewResolver([]*Policy{p}).For(device).Resolve(rdma.Class{Type: rdma.RC, Labels: "n=7,tenant=a"})
		p.Prospect(device)
	})
}
