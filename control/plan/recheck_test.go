package plan

import (
	"testing"

	"qpacer/control/fleet"
	"qpacer/policy"
	"qpacer/rdma"
)

func TestAnAcceptedPlanStandsUnlessLaterWritesRefuseItOrAreLarge(t *testing.T) {
	large := inForce(t, cluster(2*maxRechecked), jobCap(1, "3Gbps"))
	twoShapers := oneDevice(rdma.Simulated, card(rdma.BnxtRe, 2), qps("a", 2, 2), qps("b", 4, 1))
	capOnB := policy.Spec{Name: "b", QPSelector: "tenant=b", Rate: "1Gbps"}
	for name, c := range map[string]struct {
		earlier        *fleet.Snapshot
		meanwhile, own policy.Spec
		want           bool
	}{
		"a cap on one job":                  {large, jobCap(1, "50Mbps"), rackPools, true},
		"a cap on one host":                 {large, policy.Spec{Name: "p", DeviceSelector: "host=h0003", Rate: "1Gbps"}, rackPools, true},
		"a cap on every host":               {large, policy.Spec{Name: "p", Rate: "1Gbps"}, rackPools, false},
		"a large write, for a small one":    {large, rackPools, jobCap(1, "50Mbps"), true},
		"a cap that takes the last shapers": {twoShapers, policy.Spec{Name: "a", QPSelector: "tenant=a", Rate: "1Gbps"}, capOnB, false},
		"a cap that matches nothing":        {twoShapers, policy.Spec{Name: "c", QPSelector: "tenant=c", Rate: "1Gbps"}, capOnB, true},
	} {
		if !planOf(t, c.earlier, c.own).Accepted {
			t.Fatalf("%s: the write is refused to begin with", name)
		}
		meanwhile, _ := compiled(t, 2, c.meanwhile)
		before := c.earlier.WithPolicies(meanwhile, nil)
		own, names := compiled(t, 3, c.own)
		if got := StillAccepted(c.earlier, before, before.WithPolicies(own, nil), names, nil); got != c.want {
			t.Errorf("after %s: got %v, want %v", name, got, c.want)
		}
	}
}
