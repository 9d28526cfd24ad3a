package deployment

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/internal/plumbing/testtool"
)

const (
	deploy = "../../deploy/"
	// patience bounds every wait. Only a test that fails uses it up.
	patience = 3 * time.Minute
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, holds func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	check(t, await.Poll(ctx, 300*time.Millisecond, holds))
}

func freeAddress(t *testing.T) string {
	address, err := rig.FreeAddress()
	check(t, err)
	return address
}

func write(t *testing.T, name, text string) (path string) {
	path = filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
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
	check(t, p.Start(t.Context()))
}
