// Package testtool finds the programs that some tests need besides Go and PostgreSQL.
package testtool

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// otherNames are what a program is called where it does not go by its usual name.
var otherNames = map[string][]string{
	"chromium": {
		"chromium-browser",
		"google-chrome",
		"/Applications/Chromium.app/Contents/MacOS/Chromium",
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	},
}

// Require returns the path of a program such as chromium, promtool or pgbouncer. Where it is missing
// the test is skipped, or fails if CI=true or QPACER_TEST_NO_SKIP=1.
func Require(t testing.TB, name string) string {
	t.Helper()
	// An ordinary user's PATH lacks sbin, where Debian puts pgbouncer.
	candidates := []string{name, filepath.Join("/usr/local/sbin", name), filepath.Join("/usr/sbin", name)}
	for _, candidate := range append(candidates, otherNames[name]...) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if !MaySkip() {
		t.Fatalf("%s is not installed, and this run may skip no test", name)
	} else {
		t.Skipf("%s is not installed: put it on PATH to run this test", name)
	}
	return ""
}

// MaySkip reports whether this run may leave out what needs a missing program.
func MaySkip() bool { return os.Getenv("CI") != "true" && os.Getenv("QPACER_TEST_NO_SKIP") != "1" }

// RequireHeader is Require for a C compiler, make, and a header such as infiniband/verbs.h.
func RequireHeader(t testing.TB, header string) {
	t.Helper()
	Require(t, "make")
	compiler := Require(t, "cc")

	// Preprocessing an empty file that includes the header fails only if the header is missing.
	err := exec.Command(compiler, "-E", "-include", header, "-x", "c", os.DevNull).Run()
	if err == nil {
		return
	}
	if !MaySkip() {
		t.Fatalf("%s is not installed, and this run may skip no test", header)
	}
	t.Skipf("%s is not installed: run make pacer to run this test", header)
}
