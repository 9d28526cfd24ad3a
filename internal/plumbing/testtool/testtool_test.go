package testtool

import (
	"testing"
)

// recorder notes how a test would have ended.
type recorder struct {
	testing.TB
	outcome string
}

func (r *recorder) Fatalf(string, ...any) { r.outcome = "failed" }
func (r *recorder) Skipf(string, ...any)  { r.outcome = "skipped" }

func TestRequire(t *testing.T) {
	for _, c := range []struct{ program, ci, noSkip, want string }{
		{"sh", "true", "1", ""},
		{"no-such-program", "", "", "skipped"},
		{"no-such-program", "true", "", "failed"},
		{"no-such-program", "", "1", "failed"},
	} {
		t.Setenv("CI", c.ci)
		t.Setenv("QPACER_TEST_NO_SKIP", c.noSkip)
		r := &recorder{TB: t}
		if path := Require(r, c.program); r.outcome != c.want || (path != "") != (c.want == "") {
			t.Errorf("%+v: got path %q and outcome %q", c, path, r.outcome)
		}
	}
}
