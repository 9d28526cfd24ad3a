package linux

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
)

// Linux used to free a QP's driver state before it hid the QP from netlink. A listing, or a reading by number, that meets a
// destroy can then crash the host (CVE-2026-92512). The agent cannot keep the two apart, as a process that is killed
// and a kernel module both destroy QPs without passing the guard. So on such a kernel it asks about no QP.

// listingFix is a function that came with the fix. Unlike a version, it also tells a backport, and a vendor's own ib_core.
const listingFix = "rdma_restrack_begin_del"

const listingRisk = "lacks the fix for CVE-2026-92512 (in 6.12.110), or hides its symbols, and listing QPs while one is destroyed could crash it"

// hasListingFix looks in the running kernel, so ib_core must be loaded. systemd's hardening hides kallsyms, and leaves BTF.
func (h *Host) hasListingFix() bool {
	symbols := []string{
		filepath.Join(h.config.Sysfs, "kernel/btf/ib_core"),
		filepath.Join(h.config.Owners.Proc(), "kallsyms"),
		filepath.Join(h.config.Sysfs, "kernel/btf/vmlinux"),
	}
	return slices.ContainsFunc(symbols, func(path string) bool {
		names, _ := os.ReadFile(path) // a kernel need not have each
		return bytes.Contains(names, []byte(listingFix))
	})
}

// checkListing checks that the kernel can safely be asked for QPs.
func (h *Host) checkListing(devices []*Device) []Check {
	release := h.procFile("sys/kernel/osrelease")
	switch {
	case len(devices) == 0:
		return nil
	case h.hasListingFix():
		return []Check{passed("Linux %s can list QPs safely", release)}
	case h.config.AcceptListingRisk:
		return []Check{passed("Linux %s %s. --accept-listing-risk lists them all the same", release, listingRisk)}
	}
	return []Check{missing(`Linux %s %s. So no QP is listed, and only jobs under "qpacer run" are seen and limited, in software: `+
		"update the kernel, or pass --accept-listing-risk", release, listingRisk)}
}
