// Package owner says who a process is, as labels. They come from what the kernel, systemd, Slurm and
// the kubelet record, so a process cannot choose them, apart from comm.
package owner

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"qpacer/rdma"
)

// The keys of an owner's labels.
const (
	User      = "user"
	Comm      = "comm"
	Unit      = "unit"
	SlurmJob  = "slurm_job"
	Namespace = "namespace"
	Pod       = "pod"
	Tenant    = "tenant"
)

// TenantSources are the labels that a tenant can be taken from.
var TenantSources = []string{User, Comm, Unit, SlurmJob, Namespace, Pod}

// PodLogsDefault is where the kubelet keeps a folder for each pod.
const PodLogsDefault = "/var/log/pods"

// Reader reads processes. The zero Reader reads this machine's.
type Reader struct {
	// TenantFrom is one of TenantSources. Without it, or for a process that lacks that label, the
	// tenant is the pod's namespace, else the user.
	TenantFrom string
	PodLogs    string
	// Root stands before /proc and /etc/subuid, for tests.
	Root string
}

// Process is one run of a program: a PID is used again, but not with the same start.
type Process struct {
	PID int
	// Start is in clock ticks since boot.
	Start uint64
}

// Owner is a process, and what is known of it.
type Owner struct {
	Process
	// Comm is the name as the process gave it, which may hold any character.
	Comm   string
	Labels rdma.Labels
	// Exited is set for a process that has ended, and has not been waited for.
	Exited bool
	// UnknownPod is the UID of its pod, if PodLogs does not name that pod.
	UnknownPod string
}

// Check accepts the reader's settings.
func (r Reader) Check() error {
	if r.TenantFrom != "" && !slices.Contains(TenantSources, r.TenantFrom) {
		return fmt.Errorf("%.40q is not a label of an owner: use one of %s", r.TenantFrom, rdma.Join(TenantSources))
	}
	return nil
}

// Proc is where procfs is mounted.
func (r Reader) Proc() string { return filepath.Join(r.Root, procfs.DefaultMountPoint) }

func (r Reader) proc(pid int) (procfs.Proc, error) {
	fs, err := procfs.NewFS(r.Proc())
	if err != nil {
		return procfs.Proc{}, err
	}
	return fs.Proc(pid)
}

// PIDs lists every process.
func (r Reader) PIDs() ([]int, error) {
	entries, err := os.ReadDir(r.Proc())
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids, err
}

// Runs reports whether a PID still belongs to this process. It reads only the start.
func (r Reader) Runs(p Process) bool {
	const startField = 19 // counting from the one after the name, which may hold anything
	stat, _ := os.ReadFile(filepath.Join(r.Proc(), strconv.Itoa(p.PID), "stat"))
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	fields := strings.Fields(string(afterName))
	return len(fields) > startField && fields[startField] == strconv.FormatUint(p.Start, 10)
}

func (r Reader) stat(pid int) (procfs.ProcStat, error) {
	proc, err := r.proc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

// Read describes the process that a thread belongs to.
func (r Reader) Read(thread int) (Owner, error) {
	proc, err := r.proc(thread)
	if err != nil {
		return Owner{}, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Owner{}, err
	}
	stat, statErr := r.stat(status.TGID)
	cgroups, cgroupErr := os.ReadFile(filepath.Join(r.Proc(), strconv.Itoa(status.TGID), "cgroup"))
	if err := errors.Join(statErr, cgroupErr); err != nil {
		return Owner{}, err
	}

	o := Owner{Process: Process{status.TGID, stat.Starttime}, Comm: stat.Comm, Labels: rdma.Labels{}, Exited: stat.State == "Z"}
	in := parseCgroups(string(cgroups))
	namespace, pod := r.pod(in.podUID)
	if pod == "" {
		o.UnknownPod = in.podUID
	}

	texts := map[string]string{
		User: r.userName(status.UIDs[0]), Comm: stat.Comm, Unit: in.unit, SlurmJob: in.slurmJob, Namespace: namespace, Pod: pod,
	}
	for key, text := range texts {
		if value := rdma.LabelValue(text); value != "" {
			o.Labels[key] = value
		}
	}
	o.Labels[Tenant] = cmp.Or(o.Labels[r.TenantFrom], o.Labels[Namespace], o.Labels[User])
	return o, nil
}

// userName names a real UID. A subordinate UID, which a rootless container can switch to, counts as
// the user that it is lent to.
func (r Reader) userName(uid uint64) string {
	number := strconv.FormatUint(uid, 10)
	account, err := user.LookupId(number)
	if err != nil {
		lender := r.lender(uid)
		account, err = user.LookupId(lender)
		if err != nil { // the lender is given by name, or there is no lender
			return cmp.Or(rdma.LabelValue(lender), number)
		}
	}
	return cmp.Or(rdma.LabelValue(account.Username), number)
}

// Account names whoever is answerable for a UID: its lender if it is a subordinate one, and otherwise its number.
// It asks no name service.
func (r Reader) Account(uid uint32) string {
	return cmp.Or(r.lender(uint64(uid)), strconv.FormatUint(uint64(uid), 10))
}

// lender returns the name or number that /etc/subuid has for a UID, or "".
func (r Reader) lender(uid uint64) string {
	text, _ := os.ReadFile(filepath.Join(r.Root, "/etc/subuid")) // a host need not have one
	for line := range strings.Lines(string(text)) {
		var first, count uint64
		name, span, _ := strings.Cut(line, ":")
		_, err := fmt.Sscanf(span, "%d:%d", &first, &count)
		if err == nil && uid >= first && uid-first < count {
			return name
		}
	}
	return ""
}

// pod finds a pod's namespace and name in the name of its log folder, NAMESPACE_POD_UID. Neither name may hold a '_'.
func (r Reader) pod(uid string) (namespace, name string) {
	if uid == "" {
		return "", ""
	}
	entries, _ := os.ReadDir(cmp.Or(r.PodLogs, PodLogsDefault)) // the caller learns of it from UnknownPod
	for _, entry := range entries {
		if parts := strings.Split(entry.Name(), "_"); len(parts) == 3 && parts[2] == uid {
			return parts[0], parts[1]
		}
	}
	return "", ""
}
