package linux_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"qpacer/agent/linux"
	"qpacer/agent/linux/linuxtest"
	"qpacer/internal/inventory/inventorytest"
)

func TestWhatIsMissingIsNamedAtTheStart(t *testing.T) {
	for want, spoil := range map[string]func(*observed) error{
		"5.6 or later":       func(o *observed) error { o.Fail(linuxtest.Borrow, syscall.ENOSYS); return nil },
		"system call filter": func(o *observed) error { o.Fail(linuxtest.Borrow, syscall.EPERM); return nil },
		"takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH": func(o *observed) error {
			o.Write(o.ProcPath("self/status"), "CapEff:\t0000000000000000")
			return nil
		},
		"takes CAP_SYS_PTRACE:": func(o *observed) error { o.Write(o.ProcPath("self/status"), "CapEff:\t00000000a80425fb"); return nil },
		"ptrace_scope is 3":     func(o *observed) error { o.Write(o.ProcPath("sys/kernel/yama/ptrace_scope"), "3"); return nil },
		"host's PID namespace":  func(o *observed) error { return os.Remove(o.ProcPath("self/ns/pid")) },
		"hidepid":               func(o *observed) error { return os.RemoveAll(o.ProcPath("1")) },
	} {
		o := observe(t, inventorytest.BnxtRe())
		o.config.Enforce = true
		same(t, linux.New(o.config).Preflight(t.Context()), nil)
		same(t, spoil(o), nil)
		if err := linux.New(o.config).Preflight(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if checkup := linux.Examine(t.Context(), o.config); checkup.OK() || !strings.Contains(fmt.Sprint(checkup.Checks), want) {
			t.Errorf("the doctor says %v, want %q", checkup.Checks, want)
		}
	}
}

func TestNoRightIsNeededWhereNoDevicePaces(t *testing.T) {
	card := inventorytest.Mlx5()
	card.MaxKbps = 0
	o := observe(t, card)
	o.config.Enforce = true
	o.Write(o.ProcPath("self/status"), "CapEff:\t0000000000000000")
	same(t, linux.New(o.config).Preflight(t.Context()), nil)
	o.loggedOnce(t, "CAP_SYS_PTRACE")
}

func TestExamine(t *testing.T) {
	old := inventorytest.BnxtRe()
	old.Name = "bnxt_re1"
	old.PCIAddress = "0000:3c:00.0"
	old.GUID = "0200:00ff:fe00:0009"
	old.MinKbps = 0
	old.MaxKbps = 0
	old.QPs = nil
	o := observe(t, inventorytest.BnxtRe(), old, inventorytest.Mlx5())
	o.Write(filepath.Join(o.Root, "usr/lib/x86_64-linux-gnu/libibverbs.so.1.14.44.0"), "")
	checkup := linux.Examine(t.Context(), o.config)
	for i, wants := range [][]string{
		{"{true in hardware: RC QPs, from 8Mbps to 100Gbps", "{true limits are read back", "now: 1, of which the device could limit 1"},
		{"{false a Broadcom P7", "this host has rdma-core 44 and Linux 7.0.0", "qpacer run"},
		{"{true in hardware: RAW_PACKET", "needs overwrite", "could limit 0"},
	} {
		for _, want := range wants {
			if got := fmt.Sprint(checkup.Devices[i].Checks, checkup.Devices[i].Notes); !strings.Contains(got, want) {
				t.Errorf("no %q in %s", want, got)
			}
		}
	}
	same(t, checkup.OK(), false)
	same(t, o.Count(linuxtest.Modify), 0)
	o.Set(inventorytest.BnxtRe())
	same(t, linux.Examine(t.Context(), o.config).OK(), true)
}

func TestLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run", "agent.lock")
	for range 2 {
		first, err := linux.Lock(path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := linux.Lock(path); err == nil || !strings.Contains(err.Error(), fmt.Sprint("PID ", os.Getpid(), " holds")) {
			t.Errorf("a second lock: %v", err)
		}
		first.Close()
	}
}

func TestWithoutItsReadBackBroadcomIsUnreachable(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	qp := j.file.Create(rc(7))
	same(t, os.RemoveAll(filepath.Join(j.Sysfs, "kernel/debug")), nil)
	same(t, j.host.Preflight(t.Context()), nil)
	j.loggedOnce(t, "mounted debugfs")
	if found, _ := j.device.Find(qp.QPN); !strings.Contains(j.listed(qp).Unreachable, "debugfs") || !strings.Contains(found.Unreachable, "debugfs") {
		t.Errorf("got %+v and %+v", j.listed(qp), found)
	}
	qp.Destroy()
	same(t, linux.Examine(t.Context(), j.config).OK(), false)
}
