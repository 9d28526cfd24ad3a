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
	// Each policy is named after the reason of its pending QPs.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		for _, reason := range []policy.Reason{policy.QPState, policy.DeviceError} {
			if strings.Contains(request.URL.Path, string(reason)) {
				fmt.Fprintf(w, `{"items": [{"status": "pending", "reason": %q}]}`, reason)
				return
			}
		}
		http.NotFound(w, request)
	}))
	t.Cleanup(server.Close)
	r := &rollout{
		remote: &remote{ctx: t.Context(), api: client.New([]string{server.URL}, "t", nil)},
		before: map[string]*wire.Policy{"a": {Revision: 7}, "qp_state": {Revision: 7}, "device_error": {Revision: 7}},
	}
	for name, c := range map[string]struct {
		edit func(*wire.Policy)
		want bool
	}{
		"only rejected":   {func(*wire.Policy) {}, true},
		"a QP in RESET":   {func(p *wire.Policy) { p.Name, p.Status.QPs.Pending = "qp_state", 1 }, true},
		"a device error":  {func(p *wire.Policy) { p.Name, p.Status.QPs.Pending = "device_error", 1 }, false},
		"reasons unknown": {func(p *wire.Policy) { p.Status.QPs.Pending = 1 }, false},
		"created":         {func(p *wire.Policy) { p.Name = "b" }, false},
		"changed":         {func(p *wire.Policy) { p.Revision++ }, false},
		"not allowed":     {func(p *wire.Policy) { p.AllowPartial = false }, false},
		"none rejected":   {func(p *wire.Policy) { p.Status.QPs.Rejected = 0 }, false},
		"a host cut off":  {func(p *wire.Policy) { p.Status.Hosts.Disconnected = 1 }, false},
		"a host waiting":  {func(p *wire.Policy) { p.Status.State, p.Status.Hosts.Waiting = policy.StateConverging, 1 }, false},
	} {
		p := wire.Policy{
			Spec: policy.Spec{Name: "a", AllowPartial: true}, Revision: 7,
			Status: &wire.PolicyStatus{State: policy.StateDegraded, QPs: policy.Counts{Rejected: 1}},
		}
		if c.edit(&p); r.degradedAsAllowed(p) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
