package owner

import "testing"

func TestParseCgroups(t *testing.T) {
	const uid, escaped = "28c6b84f-4b17-4bac-9ca4-c7c794ebfefc", "28c6b84f_4b17_4bac_9ca4_c7c794ebfefc"
	const hash = "0123456789abcdef0123456789abcdef"
	pod := placement{podUID: uid}
	for name, c := range map[string]struct {
		text string
		want placement
	}{
		"no manager":      {"0::/\n", placement{}},
		"service":         {"0::/system.slice/nvmf.service\n", placement{unit: "nvmf.service"}},
		"nested slices":   {"0::/system.slice/system-job.slice/job@7.service/worker", placement{unit: "job@7.service"}},
		"login":           {"0::/user.slice/user-1000.slice/session-3.scope", placement{unit: "session-3.scope"}},
		"colon in a name": {"0::/system.slice/a:b.service", placement{unit: "a:b.service"}},

		"Slurm, v2":             {"0::/system.slice/slurmstepd.scope/job_3385/step_0/user/task_0", placement{unit: "slurmstepd.scope", slurmJob: "3385"}},
		"Slurm, SLUID":          {"0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_batch/user/task_0", placement{unit: "slurmstepd.scope", slurmJob: "sEKNKTV3WPV500"}},
		"Slurm, several slurmd": {"0::/system.slice/n1_slurmstepd.scope/job_9/step_0/user/task_0", placement{unit: "n1_slurmstepd.scope", slurmJob: "9"}},
		"Slurm's own process":   {"0::/system.slice/slurmstepd.scope/system", placement{unit: "slurmstepd.scope"}},
		"Slurm, v1": {
			"12:pids:/system.slice/slurmd.service\n7:freezer:/slurm/uid_1000/job_41/step_0\n1:name=systemd:/system.slice/slurmd.service\n",
			placement{unit: "slurmd.service", slurmJob: "41"},
		},
		"Slurm, v1, several slurmd": {"4:cpuset:/slurm_n1/uid_0/job_2/step_batch", placement{slurmJob: "2"}},

		"pod, systemd":             {"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + escaped + ".slice/cri-containerd-ab.scope", pod},
		"pod, systemd, guaranteed": {"0::/kubepods.slice/kubepods-pod" + escaped + ".slice/crio-ab.scope", pod},
		"pod, systemd, own root":   {"0::/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" + escaped + ".slice/c.scope", pod},
		"pod, cgroupfs":            {"11:devices:/kubepods/besteffort/pod" + uid + "/34dc0b", pod},
		"static pod":               {"0::/kubepods/burstable/pod" + hash + "/34dc0b", placement{podUID: hash}},
		"pod, seen from a pod":     {"0::/../../kubepods-burstable-pod" + escaped + ".slice/cri-containerd-ab.scope", pod},
		"cgroupfs, from a pod":     {"0::/../../../pod" + uid + "/34dc0b", pod},

		"a user's group named as a job": {
			"0::/user.slice/user-1000.slice/user@1000.service/system.slice/slurmstepd.scope/job_1/step_0", placement{unit: "user@1000.service"},
		},
		"a user's group named as a pod": {
			"0::/user.slice/user-1000.slice/user@1000.service/kubepods.slice/kubepods-pod" + escaped + ".slice", placement{unit: "user@1000.service"},
		},
		"a container's group named as a pod": {"0::/docker/34dc0b/kubepods/pod" + uid, placement{}},
		"a pod's group named as another":     {"0::/kubepods/pod" + uid + "/34dc0b/kubepods/pod" + hash, pod},
		"a job's group named as another":     {"0::/system.slice/slurmstepd.scope/job_1/step_0/user/job_2", placement{unit: "slurmstepd.scope", slurmJob: "1"}},
	} {
		if got := parseCgroups(c.text); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
