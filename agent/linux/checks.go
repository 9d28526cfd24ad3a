package linux

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"qpacer/agent/linux/kernel"
	"qpacer/internal/rules"
)

// Check is one thing that is as it should be, or is missing. Its text says what to do about the latter.
type Check struct {
	OK   bool
	Text string
}

func passed(format string, args ...any) Check  { return Check{true, fmt.Sprintf(format, args...)} }
func missing(format string, args ...any) Check { return Check{false, fmt.Sprintf(format, args...)} }

// failures joins the texts of the checks that failed, and is nil if none did.
func failures(checks []Check) error {
	var texts []string
	for _, check := range checks {
		if !check.OK {
			texts = append(texts, check.Text)
		}
	}
	if len(texts) == 0 {
		return nil
	}
	return errors.New(strings.Join(texts, "; "))
}

// Preflight names what the agent lacks. It fails if the agent is to enforce and a device is there that it
// could not do that on. Whatever else is lacking it logs, as the agent can be of use without.
func (h *Host) Preflight(ctx context.Context) error {
	devices := h.Scan(ctx)
	sight := failures(h.checkSight())
	var reach error
	if h.config.Enforce {
		reach = failures(h.checkReach())
	}
	listed := func(d *Device) bool { return d.link != nil }
	lacksSight := sight != nil && slices.ContainsFunc(devices, listed)
	lacksReach := reach != nil && slices.ContainsFunc(devices, (*Device).enforces)
	if h.config.Enforce && (lacksSight || lacksReach) {
		return fmt.Errorf("cannot enforce: %w", failures(append(h.checkSight(), h.checkReach()...)))
	}

	h.problems.report("cannot tell who owns each QP", sight)
	h.problems.report("cannot list QPs safely", failures(h.checkListing(devices)))
	h.problems.report("cannot set limits in hardware", reach)
	h.problems.report("cannot set limits in hardware safely, and sets none", failures(h.checkGuard(devices)))
	for _, d := range devices {
		if d.enforces() && rules.TraitsOf(d.Describe().Driver).ReadsBack {
			d.problems.report(noReadBack, d.shapers.check())
		}
	}
	if exclusive, _ := kernel.Exclusive(h.config.Calls); exclusive { // a kernel that does not answer has no such mode
		h.config.Log.Warn(exclusiveMode)
	}
	return nil
}

const exclusiveMode = "RDMA is in exclusive mode, so a device that is moved to another network namespace, such as a pod's, is neither listed nor limited"

func (h *Host) procFile(path string) string {
	text, _ := os.ReadFile(filepath.Join(h.config.Owners.Proc(), path)) // a missing file is an answer too
	return strings.TrimSpace(string(text))
}

// checkSight checks that the agent can tell who owns a QP.
func (h *Host) checkSight() []Check {
	// The first PID namespace has this number on every kernel (PROC_PID_INIT_INO).
	const hostNamespace = "pid:[4026531836]"
	namespace, _ := os.Readlink(filepath.Join(h.config.Owners.Proc(), "self/ns/pid"))
	if namespace != hostNamespace {
		return []Check{missing("the host's processes are not visible: run on Linux in the host's PID namespace (hostPID, --pid=host)")}
	}
	if h.procFile("1/status") == "" {
		return []Check{missing("/proc hides other users' processes: drop hidepid or ProtectProc, or give CAP_SYS_PTRACE")}
	}
	return []Check{passed("every process is visible")}
}

// The capabilities' bits, from linux/capability.h.
const (
	capDACOverride   = 1 << 1
	capDACReadSearch = 1 << 2
	capSysPtrace     = 1 << 19
)

// checkReach checks that the agent can borrow other processes' files.
func (h *Host) checkReach() (checks []Check) {
	release := h.procFile("sys/kernel/osrelease")
	// This borrows one of the agent's own files. As no file is of device 0, it then fails with EBADF if borrowing works.
	_, err := h.config.Calls.Borrow(kernel.Descriptor{PID: os.Getpid()}, 0)
	switch {
	case errors.Is(err, syscall.EBADF):
		checks = append(checks, passed("Linux %s can lend a process's file", release))
	case errors.Is(err, syscall.ENOSYS):
		checks = append(checks, missing("Linux %s has no pidfd_getfd: it takes 5.6 or later", release))
	default:
		checks = append(checks, missing("a file cannot be borrowed (%v): allow pidfd_open and pidfd_getfd in the system call filter", err))
	}

	_, effective, _ := strings.Cut(h.procFile("self/status"), "CapEff:\t")
	effective, _, _ = strings.Cut(effective, "\n")
	capabilities, _ := strconv.ParseUint(effective, 16, 64) // none, if it cannot be read
	var lacking []string
	if capabilities&capSysPtrace == 0 {
		lacking = append(lacking, "CAP_SYS_PTRACE")
	}
	if capabilities&(capDACReadSearch|capDACOverride) == 0 {
		lacking = append(lacking, "CAP_DAC_READ_SEARCH")
	}
	switch {
	case len(lacking) > 0:
		return append(checks, missing("reaching other users' QPs takes %s: run as root, or grant that", strings.Join(lacking, " and ")))
	case h.procFile("sys/kernel/yama/ptrace_scope") == "3":
		return append(checks, missing("kernel.yama.ptrace_scope is 3, which forbids borrowing a file: boot with 2 or less"))
	}
	return append(checks, passed("this user may reach other users' QPs"))
}
