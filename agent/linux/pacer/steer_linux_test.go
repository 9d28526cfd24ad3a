package pacer_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qpacer/internal/plumbing/testtool"
)

// The library alone is preloaded here, as by Slurm's TaskProlog. qpacer run does no more about these settings.
func TestUCXAndLibfabricAreSteeredUnlessTheJobHasChosen(t *testing.T) {
	t.Parallel()
	testtool.RequireHeader(t, "infiniband/verbs.h")
	dir, err := build()
	check(t, err)
	folderWith := func(settings string) string {
		folder := t.TempDir()
		check(t, os.WriteFile(filepath.Join(folder, "ucx.conf"), []byte(settings), 0o600))
		return folder
	}
	chooses := folderWith("[Our nodes]\r\n  UCX_TLS = dc,sm\r\n")
	doesNot := folderWith("# UCX_TLS=dc\nUCX_NET_DEVICES=mlx5_0:1 ; not UCX_TLS\n")

	const verbs = "^rc_mlx5,dc_mlx5,ud_mlx5,ud_mlx5:aux,all"
	for name, c := range map[string]struct{ variable, script, want string }{
		"no choice":                    {"", "", verbs + " 0"},
		"a choice of transports":       {"UCX_TLS=rc,sm", "", "rc,sm 0"},
		"a choice of the direct path":  {"FI_EFA_USE_DATA_PATH_DIRECT=1", "", verbs + " 1"},
		"a script's choice":            {"", "export UCX_TLS=all;", "all 0"},
		"a file at home":               {"HOME=" + chooses, "", "unset 0"},
		"a file in a named folder":     {"UCX_CONFIG_DIR=" + chooses, "", "unset 0"},
		"a file where a script goes":   {"", "cd " + chooses + ";", "unset 0"},
		"a file that chooses not that": {"HOME=" + doesNot, "", verbs + " 0"},
	} {
		for _, shell := range []string{"sh", "bash"} {
			job := exec.Command(shell, "-c", c.script+`sh -c 'echo "${UCX_TLS-unset} $FI_EFA_USE_DATA_PATH_DIRECT"'`)
			job.Env = []string{"PATH=" + os.Getenv("PATH"), "LD_PRELOAD=" + filepath.Join(dir, "libqpacer.so")}
			if c.variable != "" {
				job.Env = append(job.Env, c.variable)
			}
			output, err := job.CombinedOutput()
			if got := strings.TrimSpace(string(output)); err != nil || got != c.want {
				t.Errorf("%s, in %s: got %q (%v), want %q", name, shell, got, err, c.want)
			}
		}
	}
}

func TestUCXIsKeptFromWarningOfOurSettingAlone(t *testing.T) {
	t.Parallel()
	testtool.RequireHeader(t, "infiniband/verbs.h")
	dir, err := build()
	check(t, err)
	for variable, want := range map[string]string{"A=b": "n", "UCX_WARN_INVALID_CONFIG=y": "y", "UCX_TLS=rc": "unset"} {
		job := exec.Command("sh", "-c", `echo "${UCX_WARN_INVALID_CONFIG-unset}"`)
		job.Env = []string{variable, "LD_PRELOAD=" + filepath.Join(dir, "libqpacer.so")}
		output, err := job.CombinedOutput()
		if got := strings.TrimSpace(string(output)); err != nil || got != want {
			t.Errorf("with %s: got %q (%v), want %q", variable, got, err, want)
		}
	}
}
