package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qpacer/internal/plumbing/testtool"
)

func TestRun(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	prefix, err := filepath.EvalSymlinks(t.TempDir())
	must(err)
	program := filepath.Join(prefix, "bin", "qpacer")
	lib := filepath.Join(prefix, "lib")
	library := filepath.Join(lib, "libqpacer.so")
	self, err := os.Executable()
	must(err)
	must(os.Mkdir(lib, 0o755))
	must(exec.Command("install", "-D", self, program).Run())
	run := func(code int, want string, args ...string) {
		t.Helper()
		cmd := exec.Command(program, append([]string{"run"}, args...)...)
		cmd.Dir = prefix
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "QPACER_SOCKET=none.sock", "GORACE=atexit_sleep_ms=0"}
		output, _ := cmd.CombinedOutput()
		want = strings.ReplaceAll(want, "PID", fmt.Sprint(cmd.Process.Pid))
		if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(output), want) {
			t.Errorf("%q: exit code %d, want %d and %q in:\n%s", args, cmd.ProcessState.ExitCode(), code, want, output)
		}
	}

	run(2, "write it as: qpacer run [--label K=V]... -- COMMAND")
	run(2, `the agent sets "tenant"`, "--label", "tenant=bob", "--", "true")
	run(2, `"type" is reserved`, "--label", "type=x", "--", "true")
	run(2, "not a valid value", "--label", "job=a b", "--", "true")
	run(2, "107 bytes", "--socket", strings.Repeat("a", 200), "--", "true")
	run(1, "nor at "+library+": build it with 'make pacer'", "--", "true")
	must(os.WriteFile(library, []byte("<html>"), 0o644))
	run(1, "cannot be read as a library", "--", "true")

	testtool.RequireHeader(t, "infiniband/verbs.h")
	must(os.Remove(library))
	must(exec.Command("make", "-C", "../../libqpacer", "library", "OUT="+lib).Run())
	run(7, "PID", "--", "sh", "-c", "echo $$; exit 7")
	run(0, "--label x\n", "echo", "--label", "x")
	run(0, library, "--", "sh", "-c", "cat /proc/self/maps | cat") // a grandchild has it too
	run(0, fmt.Sprintf("[a=3,b=2 %s %s/none.sock]", library, prefix),
		"--label", "a=1", "--label", "b=2", "--", program, "run", "--label", "a=3", "--", "sh", "-c", "echo [$QPACER_QP_LABELS $LD_PRELOAD $QPACER_SOCKET]")
	run(0, "[libm.so.6:"+library+"]", "--", "env", "LD_PRELOAD=libm.so.6", program, "run", "--", "sh", "-c", "echo [$LD_PRELOAD]")
	run(0, "[]", "--", "env", "MLX5_SINGLE_THREADED=1", "sh", "-c", "echo [$MLX5_SINGLE_THREADED]")
	run(0, "[verify_asan_link_order=0:detect_leaks=0]", "--", "env", "ASAN_OPTIONS=detect_leaks=0", program, "run", "--", program, "run", "--", "sh", "-c", "echo [$ASAN_OPTIONS]")
	run(127, `there is no command "no-such-command"`, "--", "no-such-command")
	must(os.WriteFile(filepath.Join(prefix, "script"), []byte("echo ran $1"), 0o644))
	run(126, "permission denied", "--", "./script")
	must(os.Chmod(filepath.Join(prefix, "script"), 0o755))
	run(0, "ran it", "--", "./script", "it")
}
