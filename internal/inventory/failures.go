package inventory

import "regexp"

var (
	// ibstatPanic ends ibstat's output: it does not go on to the later devices.
	ibstatPanic = regexp.MustCompile(`ibpanic: .*stat of IB device '([^']*)' failed`)
	// toolFailure is what ibv_devinfo, ibstat, rdma or the shell prints in place of the rest of a device or a list.
	toolFailure = regexp.MustCompile(`^(?:Failed to (?:open device|query )|ibpanic: |error: |(?:Segmentation fault|Aborted|Killed|Terminated)(?: +\(core dumped\))?$)`)
)

// noteFailure reports whether the line says that a tool failed, and warns of it.
func (r *reader) noteFailure(line string) bool {
	if !toolFailure.MatchString(line) {
		return false
	}
	if stopped := ibstatPanic.FindStringSubmatch(line); stopped != nil {
		r.warn(r.line, `ibstat stopped at %.64s, so that device and any after it are missing: give the output of "ibv_devinfo -v"`, stopped[1])
	} else {
		r.warn(r.line, "a tool failed with %.80q, so devices or QPs may be missing", line)
	}
	return true
}
