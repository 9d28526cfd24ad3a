package linux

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
	"qpacer/agent/linux/kernel"
)

// The causes for which a call on a QP could collide with its owner's, so that none is made.
const (
	noGuard  core.Unreachable = "the guard is not loaded, and without it the agent's calls could make its job's fail: run qpacer doctor"
	oldVerbs core.Unreachable = "its job's libibverbs is 32-bit or older than rdma-core 22, so the guard cannot see its calls"
)

// checkGuard loads the guard, if there is a device that needs it. It works only in the host's PID namespace.
func (h *Host) checkGuard(devices []*Device) []Check {
	if !slices.ContainsFunc(devices, (*Device).enforces) || failures(h.checkSight()) != nil {
		return nil
	}
	err := h.config.Calls.Guard()
	switch {
	case errors.Is(err, syscall.EPERM):
		return []Check{missing("the guard takes CAP_BPF and CAP_PERFMON, and bpf in the system call filter: run as root, or grant that")}
	case errors.Is(err, kernel.ErrGuardIdle):
		return []Check{missing("the guard does not run, as %v: boot with lsm= set to the list in /sys/kernel/security/lsm, and bpf", err)}
	case err != nil:
		return []Check{missing("the guard takes Linux 6.2 (6.4 on Arm) with CONFIG_BPF_LSM and CONFIG_DEBUG_INFO_BTF: %v", err)}
	}
	return []Check{passed("the guard keeps the agent's calls out of jobs' way")}
}

// checkGuarded returns a core.Unreachable if the agent must leave a process's QPs alone.
func (h *Host) checkGuarded(hasOldVerbs func() bool) error {
	switch {
	case h.config.Calls.Guard() != nil:
		return noGuard
	case hasOldVerbs():
		return oldVerbs
	}
	return nil
}

// hasOldVerbs reports whether a process may send verbs by write or by a 32-bit ioctl. Linux has no hook
// there at which a program may wait.
func (h *Host) hasOldVerbs(pid int) bool {
	const (
		firstWithIoctls = 22 // a release of rdma-core
		addressDigits32 = 8  // the hexadecimal digits of a 32-bit address
	)
	maps, err := os.Open(filepath.Join(h.config.Owners.Proc(), strconv.Itoa(pid), "maps"))
	if err != nil {
		return false // then its files cannot be borrowed either
	}
	defer maps.Close()
	is32Bit := false
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		if release, found := rdmaCoreRelease(lines.Text()); found && release < firstWithIoctls {
			return true
		}
		// The last mapping is the highest, and a 64-bit process has its stack above 4 GiB.
		is32Bit = strings.IndexByte(lines.Text(), '-') <= addressDigits32
	}
	return is32Bit
}

var verbsLibrary = regexp.MustCompile(`/libibverbs[^/]*\.so\.1\.\d+\.(\d+)`)

// rdmaCoreRelease reads rdma-core's release from the path of its library, such as /usr/lib64/libibverbs.so.1.14.44.0.
func rdmaCoreRelease(path string) (release int, found bool) {
	match := verbsLibrary.FindStringSubmatch(path)
	if match == nil {
		return 0, false
	}
	release, err := strconv.Atoi(match[1])
	return release, err == nil
}
