package dashboard

import (
	"testing"
	"time"

	"qpacer/e2e/rig"
	"qpacer/policy"
)

func TestADeviceWithACriticalFindingIsNotGreen(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	simulator := rig.Simulator{URL: s.simulate(threeHosts, 300*time.Millisecond).URL, Token: adminToken}
	s.put(policy.Spec{Name: "cap", QPSelector: "tenant=a", Rate: "40Gbps"})
	s.must(simulator.Inject(t.Context(), "gpu-3", "d", "command_timeout"))
	for _, host := range []string{"gpu-2", "gpu-3"} {
		s.must(simulator.Inject(t.Context(), host, "d", "firmware_reset"))
	}

	b := s.visit(s.url)
	b.open("/ui/devices")
	const failing = `#devices [data-key="gpu-3/d"]`
	b.untilText(failing, "device_failing")
	b.wantText(failing+" .badge", "critical")
	b.untilText(`#devices [data-key="gpu-2/d"] .badge`, "warning")
	b.wantText(`#devices [data-key="gpu-1/d"] .badge`, "connected")
	b.mayPhotograph("failing-device")
	b.follow(failing + " a:has(.badge)")
	b.wantText("main", "takes no command")
	b.wantNoComplaints()
}
