package vm

import (
	"slices"
	"strings"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/wire"
)

// withoutTheFix starts a program to which the guest's kernel shows no sign of the fix that makes listings safe.
var withoutTheFix = []string{"unshare", "--mount", "sh", "-ec", `
	mount --bind /dev/null /proc/kallsyms
	mount --bind /dev/null /sys/kernel/btf/ib_core
	exec "$@"`, "sh"}

func TestAJobIsLimitedOnAKernelThatMustNotListQPs(t *testing.T) {
	doctor := start(t, root, slices.Concat(withoutTheFix, []string{"qpacer", "doctor"})...)
	if doctor.result() == nil {
		t.Error("the doctor finds nothing missing")
	}
	contains(t, doctor.output(), "CVE-2026-92512", "--accept-listing-risk")

	f := newFleet(t)
	agent := []string{"qpacer", "agent", "--enforce", "--host", f.host, "--report-interval", "1s", "--state-dir", t.TempDir()}
	start(t, root, slices.Concat(withoutTheFix, agent)...)
	f.awaitAgent()
	makeQPs(t, bob, "hold", 2)
	spec := policy.Spec{Name: "paced", DeviceSelector: "device=" + plain, QPSelector: "tenant=alice,type=RC", Rate: "1Mbps"}
	f.pace(spec)

	job := startFlows(t, alice)
	f.qps(spec.QPSelector, 2, enforcedAt(1000), by(policy.Software))
	f.qps("tenant=bob", 0)
	tryThrice(t, func(stalls *stalls) error {
		rc, _ := job.measure(monotonic(), 3*time.Second)
		return stalls.fills(t, "a job that the kernel is not asked about", rc, 1)
	})

	tried, err := f.PutPolicy(t.Context(), wire.Policy{Spec: spec}, client.Options{DryRun: true})
	testrig.Check(t, err)
	contains(t, strings.Join(tried.Plan.Warnings, "\n"), "whose QPs are not listed")
}
