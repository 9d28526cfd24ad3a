package deployment

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/testtool"
)

const (
	deploy = "../../deploy/"
	// patience is longer than other tests', because Kubernetes and Prometheus are slow to start.
	patience = 3 * time.Minute
)

func write(t *testing.T, name, text string) (path string) {
	path = filepath.Join(t.TempDir(), name)
	testrig.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// serve runs a program until the test ends, and shows the end of its log if the test fails.
func serve(t *testing.T, program string, args ...string) {
	p := &rig.Process{
		Path: testtool.Require(t, program), Args: args, LogFile: filepath.Join(t.TempDir(), "log"),
		Ready: func(context.Context) error { return nil },
	}
	t.Cleanup(func() {
		p.Kill()
		if log, _ := os.ReadFile(p.LogFile); t.Failed() {
			t.Logf("%s:\n%s", program, log[max(0, len(log)-2000):])
		}
	})
	testrig.Check(t, p.Start(t.Context()))
}
