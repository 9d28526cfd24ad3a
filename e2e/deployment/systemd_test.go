package deployment

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/testtool"
)

func TestSystemdAcceptsTheUnits(t *testing.T) {
	t.Parallel()
	analyze := testtool.Require(t, "systemd-analyze")
	units, err := filepath.Glob(deploy + "*.service")
	if err != nil || len(units) == 0 {
		t.Fatal("no units", err)
	}
	for _, unit := range units {
		text, err := os.ReadFile(unit)
		testrig.Check(t, err)
		// It insists that the program is there.
		path := write(t, filepath.Base(unit), strings.ReplaceAll(string(text), "/usr/local/bin/qpacer", analyze))
		// An unknown setting is only a warning.
		if output, err := exec.CommandContext(t.Context(), analyze, "verify", "--man=no", path).CombinedOutput(); err != nil || strings.Contains(string(output), path) {
			t.Errorf("%s: %v\n%s", unit, err, output)
		}
	}
}
