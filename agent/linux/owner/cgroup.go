package owner

import (
	"cmp"
	"regexp"
	"strings"
)

// placement is where a process's control groups say that it runs. What does not apply is "".
type placement struct{ unit, slurmJob, podUID string }

var (
	// The kubelet names a pod's group podUID, or under systemd kubepods[-CLASS]-podUID.slice with '_' for
	// each '-' of the UID. A static pod's UID is a hash with no dashes.
	podGroup = regexp.MustCompile(`^pod([0-9a-f-]{32,36})$`)
	podSlice = regexp.MustCompile(`^(?:.+-)?kubepods(?:-burstable|-besteffort)?-pod([0-9a-f_]{32,36})\.slice$`)
	// From 26.05 on, Slurm names a job's group after its SLUID, unless cgroup.conf has CgroupJobIdPaths=yes.
	slurmJobGroup = regexp.MustCompile(`^(?:job_(\d+)|(s[0-9A-Z]{13}))$`)
	// With several slurmd on a host, each has its node's name in its top group.
	slurmTop   = regexp.MustCompile(`^(?:slurm(?:_[^.]+)?|(?:.+_)?slurmstepd\.scope)$`)
	slurmUser  = regexp.MustCompile(`^uid_\d+$`)
	unitSuffix = regexp.MustCompile(`\.(service|scope)$`)
)

// parseCgroups reads /proc/PID/cgroup, which has a line for each hierarchy of cgroup v1 and one for v2.
func parseCgroups(text string) (p placement) {
	for line := range strings.Lines(text) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			in := place(strings.Split(fields[2], "/"))
			p = placement{cmp.Or(p.unit, in.unit), cmp.Or(p.slurmJob, in.slurmJob), cmp.Or(p.podUID, in.podUID)}
		}
	}
	return p
}

// place reads a path from the top, and stops at the first group that may be delegated: below that,
// a user can make groups of any name.
func place(path []string) placement {
	for i, group := range path {
		if match := podSlice.FindStringSubmatch(group); match != nil {
			return placement{podUID: strings.ReplaceAll(match[1], "_", "-")}
		}
		if match := podGroup.FindStringSubmatch(group); match != nil {
			return placement{podUID: match[1]}
		}
		var p placement
		if unitSuffix.MatchString(group) {
			p.unit = group
		}
		if slurmTop.MatchString(group) {
			p.slurmJob = slurmJob(path[i+1:])
		}
		if !isSystemGroup(group) {
			return p
		}
	}
	return placement{}
}

// isSystemGroup reports whether only root makes the groups just below this one. An agent in a cgroup
// namespace of its own sees ".." in place of the groups that it shares with a process.
func isSystemGroup(group string) bool {
	switch group {
	case "", "..", "kubelet", "kubepods", "burstable", "besteffort":
		return true
	}
	return strings.HasSuffix(group, ".slice")
}

// slurmJob finds the job's id in the groups below Slurm's top group, or returns "".
func slurmJob(below []string) string {
	if len(below) > 1 && slurmUser.MatchString(below[0]) { // cgroup v1
		below = below[1:]
	}
	if len(below) > 0 {
		if match := slurmJobGroup.FindStringSubmatch(below[0]); match != nil {
			return match[1] + match[2]
		}
	}
	return ""
}
