package vm

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
)

// unit starts one of the agents' units in deploy under the guest's systemd, as the manual says to.
func (f *fleet) unit(name string) {
	t := f.t
	t.Helper()
	run(t, "systemd-sysusers", deployed(t, "qpacer.sysusers"))
	testrig.Check(t, os.MkdirAll("/etc/qpacer", 0o755))
	testrig.Check(t, os.WriteFile("/etc/qpacer/agent.env", fmt.Appendf(nil, "QPACER_SERVER=%s\nQPACER_TOKEN=%s\nQPACER_HOST=%s\nQPACER_REPORT_INTERVAL=1s\n",
		os.Getenv("QPACER_SERVER"), adminToken, f.host), 0o600))
	text, err := os.ReadFile(deployed(t, name))
	testrig.Check(t, err)
	log := "/run/" + name + ".log" // the guest has no journal
	testrig.Check(t, os.WriteFile("/run/units/"+name, fmt.Appendf(text, "[Service]\nStandardOutput=append:%s\n", log), 0o644))
	t.Cleanup(func() {
		if output, err := exec.Command("systemctl", "stop", name).CombinedOutput(); err != nil {
			t.Errorf("stop %s: %v\n%s", name, err, output)
		}
		testrig.Check(t, os.RemoveAll("/var/lib/qpacer-agent")) // the next test's host has another name
		if output, _ := os.ReadFile(log); t.Failed() {
			t.Logf("%s:\n%s", name, output)
		}
	})
	await.Within(t, patience, func() error { return exec.Command("systemctl", "start", name).Run() }) // systemd may still be starting
	f.awaitAgent()
}

func deployed(t *testing.T, file string) string {
	dir, err := os.Getwd()
	testrig.Check(t, err)
	return dir + "/../../deploy/" + file
}
