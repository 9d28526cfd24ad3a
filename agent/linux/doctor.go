package linux

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// Checkup is what could be limited on a host, and what is missing.
type Checkup struct {
	Checks []Check
	// Notes are facts that stay true whether or not the checks pass.
	Notes   []string
	Devices []DeviceCheckup
}

// DeviceCheckup is a Checkup of one device.
type DeviceCheckup struct {
	rdma.Device
	Checks []Check
	Notes  []string
}

// Examine looks at the host as an agent that enforces would. It changes nothing.
func Examine(ctx context.Context, config Config) Checkup {
	config.Enforce = true
	h := New(config)
	devices := h.Scan(ctx)
	checkup := Checkup{Checks: slices.Concat(h.checkSight(), h.checkListing(devices), h.checkReach(), h.checkGuard(devices))}
	if _, err := deviceDirs(h.config.Sysfs); err != nil {
		checkup.Checks = append(checkup.Checks, missing("%v", err))
	}
	if exclusive, _ := kernel.Exclusive(h.config.Calls); exclusive {
		checkup.Notes = append(checkup.Notes, exclusiveMode)
	}
	for _, d := range devices {
		checkup.Devices = append(checkup.Devices, d.examine(ctx))
	}
	return checkup
}

// OK reports whether nothing is missing.
func (c Checkup) OK() bool {
	hasFailed := func(d DeviceCheckup) bool { return failures(d.Checks) != nil }
	return failures(c.Checks) == nil && !slices.ContainsFunc(c.Devices, hasFailed)
}

func (d *Device) examine(ctx context.Context) DeviceCheckup {
	c := DeviceCheckup{Device: d.Describe()}
	pacing := c.Capabilities.RateLimit
	inSoftware := "the device limits no QP"
	switch {
	case d.unlisted:
		c.Notes = append(c.Notes, `in software: its QPs are not listed, but "qpacer run" limits those of a job that it starts`)
		return c
	case pacing == nil:
		c.Checks = append(c.Checks, missing("what it can limit is unknown: %s", d.host.problems.current(noCapabilities)))
		inSoftware = "whatever the device can do"
	case pacing.Supported:
		types := rdma.Join(pacing.QPTypes)
		c.Checks = append(c.Checks, passed("in hardware: %s QPs, from %s to %s, of jobs that are already running", types, pacing.MinKbps, pacing.MaxKbps))
		inSoftware = "the device limits no other type"
	case c.PacingNeeds() != "":
		c.Checks = append(c.Checks, missing("%s; this host has %s", c.PacingNeeds(), d.host.versions()))
	}
	c.Notes = append(c.Notes, fmt.Sprintf(`in software: %s, but "qpacer run" limits the QPs of a job that it starts`, inSoftware))

	qps, err := d.QPs(ctx, nil)
	if err != nil {
		c.Checks = append(c.Checks, missing("its QPs cannot be listed: %v", err))
		return c
	}
	if d.enforces() {
		if _, err := d.verbs(); err != nil {
			c.Checks = append(c.Checks, missing("it has no uverbs file (%v): load ib_uverbs", err))
		}
		problem := d.problems.current(noReadBack)
		switch {
		case !rules.TraitsOf(c.Driver).ReadsBack:
			c.Notes = append(c.Notes, "the driver does not show an application's own limit, so a policy needs overwrite")
		case problem != "":
			c.Checks = append(c.Checks, missing("limits cannot be read back, so none can be confirmed: %s", problem))
		default:
			c.Checks = append(c.Checks, passed("limits are read back from debugfs"))
		}
	}
	c.Checks = append(c.Checks, checkQPs(qps, pacing)...)
	return c
}

// checkQPs counts the applications' QPs that the device could limit, and says why any cannot be reached.
func checkQPs(qps []core.QP, pacing *rdma.RateLimit) []Check {
	applications := 0
	limitable := 0
	unreachable := map[string]int{}
	for _, qp := range qps {
		if qp.Kernel {
			continue
		}
		applications++
		if pacing == nil || !slices.Contains(pacing.QPTypes, qp.Type) {
			continue
		}
		if qp.Unreachable == "" {
			limitable++
		} else {
			unreachable[qp.Unreachable]++
		}
	}
	checks := []Check{passed("applications' QPs now: %d, of which the device could limit %d", applications, limitable)}
	for _, cause := range slices.Sorted(maps.Keys(unreachable)) {
		checks = append(checks, missing("QPs that cannot be reached: %d, as %s", unreachable[cause], cause))
	}
	return checks
}

// versions names the kernel and rdma-core.
func (h *Host) versions() string {
	versions := "Linux " + h.procFile("sys/kernel/osrelease")
	for _, dir := range []string{"usr/lib64", "usr/lib/*-linux-gnu", "usr/lib"} {
		libraries, _ := filepath.Glob(filepath.Join(h.config.Owners.Root, "/", dir, "libibverbs.so.1.*.*.*")) // the pattern is valid
		for _, library := range libraries {
			if release, found := rdmaCoreRelease(library); found {
				return fmt.Sprintf("rdma-core %d and %s", release, versions)
			}
		}
	}
	return versions
}
