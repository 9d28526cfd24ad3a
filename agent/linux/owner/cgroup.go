package owner

import (
	"cmp"
	"regexp"
	"strings"
)

// placement is where a process's control groups say that it runs. What does not apply is "".
type placement struct{ unit, slurmJob, podUID string }

var (
	// The kubelet names a pod's group after the pod's UID. Under systemd it is a slice, with '_' for each '-' of
	// the UID. A static pod's UID is a hash with no dashes.
	//
	//	/kubepods/besteffort/pod<UID>/<container>
	//	/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod<UID>.slice/<container>.scope
	podGroup = regexp.MustCompile(`^pod([0-9a-f-]{32,36})$`)
	podSlice = regexp.MustCompile(`^(?:.+-)?kubepods(?:-burstable|-besteffort)?-pod([0-9a-f_]{32,36})\.slice$`)
	// Slurm names a job's group after the job's number. From 26.05 on it uses the SLUID instead, a unique ID of
	// letters and digits, unless cgroup.conf has CgroupJobIdPaths=yes.
	//
	//	/slurm/uid_1000/job_41/step_0                              cgroup v1
	//	/system.slice/slurmstepd.scope/job_3385/step_0             cgroup v2
	//	/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_batch   cgroup v2, with a SLUID
	slurmJobGroup = regexp.MustCompile(`^(?:job_(\d+)|(s[0-9A-Z]{13}))$`)
	// With several slurmd on a host, each has its node's name in its top group: slurm_n1 or n1_slurmstepd.scope.
	slurmTop   = regexp.MustCompile(`^(?:slurm(?:_[^.]+)?|(?:.+_)?slurmstepd\.scope)$`)
	slurmUser  = regexp.MustCompile(`^uid_\d+$`)
	unitSuffix = regexp.MustCompile(`\.(service|scope)$`)
)

// parseCgroups reads /proc/PID/cgroup, which has a line for each hierarchy of cgroup v1 and one for v2.
// A line reads ID:CONTROLLERS:PATH. Each field of the result comes from the first line that has it.
func parseCgroups(text string) (p placement) {
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}

		found := place(strings.Split(fields[2], "/"))
		p.unit = cmp.Or(p.unit, found.unit)
		p.slurmJob = cmp.Or(p.slurmJob, found.slurmJob)
		p.podUID = cmp.Or(p.podUID, found.podUID)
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
			number := match[1]
			sluid := match[2]
			return cmp.Or(number, sluid) // only one of them has matched
		}
	}
	return ""
}
