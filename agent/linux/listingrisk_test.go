package linux_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux"
	"qpacer/agent/linux/linuxtest"
	"qpacer/internal/inventory/inventorytest"
)

func TestAKernelThatAListingCanCrashIsAskedAboutNoQP(t *testing.T) {
	for _, enforce := range []bool{false, true} {
		card := inventorytest.BnxtRe()
		o := observe(t, card)
		o.RemoveListingFix()
		o.config.Enforce = enforce
		device := o.scanOne(t)

		same(t, o.host.Preflight(t.Context()), nil)
		o.loggedOnce(t, "--accept-listing-risk")
		same(t, device.Describe().QPsUnlisted, true)
		same(t, len(list(t, device)), 0)
		device.Bytes(nil)
		_, err := device.Find(card.QPs[0].QPN)
		same(t, err, core.ErrGone)
		somePolls, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		o.host.Watch(somePolls, func(string) { t.Error("a poll asks for a listing") })
		cancel()

		checkup := linux.Examine(t.Context(), o.config)
		if says := fmt.Sprint(checkup.Checks); checkup.OK() || !strings.Contains(says, "CVE-2026-92512") {
			t.Errorf("the doctor says %s", says)
		}
		same(t, o.Count(linuxtest.ListQPs)+o.Count(linuxtest.ReadQP), 0)
	}
}

func TestQPsAreListedWhereThatIsSafeOrAccepted(t *testing.T) {
	for name, allow := range map[string]func(*observed){
		"the operator accepts the risk": func(o *observed) { o.config.AcceptListingRisk = true },
		"only BTF shows the fix": func(o *observed) {
			same(t, os.Remove(o.ProcPath("kallsyms")), nil)
			o.Write(filepath.Join(o.Sysfs, "kernel/btf/ib_core"), "\x00rdma_restrack_begin_del\x00")
		},
	} {
		o := observe(t, inventorytest.BnxtRe())
		o.RemoveListingFix()
		allow(o)
		if len(list(t, o.scanOne(t))) == 0 || !linux.Examine(t.Context(), o.config).OK() {
			t.Errorf("%s: no QP is listed, or the doctor complains", name)
		}
	}
}
