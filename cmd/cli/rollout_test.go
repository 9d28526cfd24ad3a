package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/wire"
)

func TestOnlyAllowedRejectionsExcuseADegradedPolicy(t *testing.T) {
	// Each policy is named after the reason that its QPs have.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		for reason, status := range map[policy.Reason]policy.Status{
			policy.QPState: policy.Pending, policy.DeviceError: policy.Pending, policy.BelowMin: policy.Rejected, policy.NotShaping: policy.Rejected,
		} {
			if strings.Contains(request.URL.Path, string(reason)) {
				fmt.Fprintf(w, `{"items": [{"status": %q, "reason": %q}]}`, status, reason)
				return
			}
		}
		http.NotFound(w, request)
	}))
	t.Cleanup(server.Close)
	r := &rollout{
		remote: &remote{ctx: t.Context(), api: client.New([]string{server.URL}, "t", nil)},
		before: map[string]*wire.Policy{"a": {Revision: 7}, "below_min": {Revision: 7}, "not_shaping": {Revision: 7}, "qp_state": {Revision: 7}, "device_error": {Revision: 7}},
	}
	for name, c := range map[string]struct {
		edit func(*wire.Policy)
		want bool
	}{
		"only rejected":   {func(*wire.Policy) {}, true},
		"a leak":          {func(p *wire.Policy) { p.Name = "not_shaping" }, false},
		"a QP in RESET":   {func(p *wire.Policy) { p.Name, p.Status.QPs.Pending = "qp_state", 1 }, true},
		"a device error":  {func(p *wire.Policy) { p.Name, p.Status.QPs.Pending = "device_error", 1 }, false},
		"reasons unknown": {func(p *wire.Policy) { p.Name = "a" }, false},
		"created":         {func(p *wire.Policy) { p.Name = "b" }, false},
		"changed":         {func(p *wire.Policy) { p.Revision++ }, false},
		"not allowed":     {func(p *wire.Policy) { p.AllowPartial = false }, false},
		"none rejected":   {func(p *wire.Policy) { p.Status.QPs.Rejected = 0 }, false},
		"a host cut off":  {func(p *wire.Policy) { p.Status.Hosts.Disconnected = 1 }, false},
		"a host waiting":  {func(p *wire.Policy) { p.Status.State, p.Status.Hosts.Waiting = policy.StateConverging, 1 }, false},
	} {
		p := wire.Policy{
			Spec: policy.Spec{Name: "below_min", AllowPartial: true}, Revision: 7,
			Status: &wire.PolicyStatus{State: policy.StateDegraded, QPs: policy.Counts{Rejected: 1}},
		}
		if c.edit(&p); r.degradedAsAllowed(p) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
