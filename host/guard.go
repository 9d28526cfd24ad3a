package host

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"qpacer/agent/core"
	"qpacer/host/kernel"
)

// The causes for which a call on a QP could make its owner's destroy fail, so that none is made.
const (
	noGuard     core.Unreachable = "the teardown guard is not loaded, and without it the agent could make its job's ibv_destroy_qp fail: run qpacer doctor"
	evadesGuard core.Unreachable = "its job's libibverbs is 32-bit or older than rdma-core 22, so the teardown guard cannot see its ibv_destroy_qp"
)

// checkGuard loads the guard, if there is a device that needs it.
func (h *Host) checkGuard(devices []*Device) (checks []Check, notes []string) {
	if !slices.ContainsFunc(devices, (*Device).paces) {
		return nil, nil
	}
	if h.config.Unguarded {
		return nil, []string{"the teardown guard is off, so a job's ibv_destroy_qp fails with EBUSY if it meets the agent's call on that QP"}
	}
	check := passed("the teardown guard runs")
	switch err := h.config.Calls.Guard(); {
	case errors.Is(err, syscall.EPERM):
		check = missing("the teardown guard takes CAP_BPF and CAP_PERFMON, and bpf in the system call filter: run as root, or grant that")
	case errors.Is(err, kernel.ErrGuardIdle):
		check = missing("the teardown guard does not run, as %v: boot with lsm= set to the list in /sys/kernel/security/lsm, and bpf", err)
	case err != nil:
		check = missing("the teardown guard takes Linux 5.18 (6.4 on Arm) with CONFIG_BPF_LSM and CONFIG_DEBUG_INFO_BTF: %v", err)
	}
	return []Check{check}, nil
}

// teardownRisk returns a core.Unreachable if the agent must leave a process's QPs alone.
func (h *Host) teardownRisk(evades func() bool) error {
	switch {
	case h.config.Unguarded:
		return nil
	case h.config.Calls.Guard() != nil:
		return noGuard
	case evades():
		return evadesGuard
	}
	return nil
}

// evadesGuard reports whether a process's verbs go by write or by a 32-bit ioctl. Linux has no hook
// there at which a program may wait.
func (h *Host) evadesGuard(pid int) bool {
	const firstWithIoctls, addressDigits32 = 22, 8
	maps, err := os.Open(filepath.Join(h.config.Owners.Proc(), strconv.Itoa(pid), "maps"))
	if err != nil {
		return false // then its files cannot be borrowed either
	}
	defer maps.Close()
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		if release, found := rdmaCoreRelease(lines.Text()); found {
			return release < firstWithIoctls || strings.IndexByte(lines.Text(), '-') <= addressDigits32
		}
	}
	return false
}

var verbsLibrary = regexp.MustCompile(`/libibverbs[^/]*\.so\.1\.\d+\.(\d+)`)

// rdmaCoreRelease reads it from the path of its library, such as /usr/lib64/libibverbs.so.1.14.44.0.
func rdmaCoreRelease(path string) (release int, found bool) {
	match := verbsLibrary.FindStringSubmatch(path)
	if match == nil {
		return 0, false
	}
	release, err := strconv.Atoi(match[1])
	return release, err == nil
}
