package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	sqlDriver  = "github.com/jackc/pgx/..."
	cbor       = "github.com/fxamacker/cbor/..."
	websockets = "github.com/coder/websocket/..."
	kubernetes = "k8s.io/..."
)

// unlinked says what a package must not bring in, however indirectly. A name that ends in /... covers all below it.
var unlinked = []struct {
	packages, never []string
	why             string
}{
	{[]string{"qpacer/client", "qpacer/wire", "qpacer/policy", "qpacer/rdma"}, []string{kubernetes, cbor, sqlDriver, websockets}, "other programs link it"},
	{[]string{"qpacer/control/fleet", "qpacer/control/plan", "qpacer/store/record"}, []string{"qpacer/store", "qpacer/control", sqlDriver, websockets}, "it does no I/O, and is tested with no database"},
	{[]string{"qpacer/agent/...", "qpacer/devicesim/..."}, []string{"qpacer/control/...", "qpacer/store/...", sqlDriver}, "a host reaches the server only by its stream"},
	{[]string{"qpacer/api", "qpacer/control/..."}, []string{"qpacer/devicesim/...", "qpacer/agent/linux/..."}, "the server touches no device"},
	{[]string{"qpacer/web/...", "qpacer/cmd/policyfile"}, []string{"qpacer/control/...", "qpacer/store/...", sqlDriver}, "it is a client of the API"},
	{[]string{"qpacer/cmd/qpacer"}, []string{"testing", "qpacer/e2e/...", "qpacer/internal/plumbing/specgen"}, "the binary holds no test or tool"},
}

func isAmong(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		root, wide := strings.CutSuffix(pattern, "/...")
		return name == root || wide && strings.HasPrefix(name, root+"/")
	})
}

func TestWhatEachPackageLinks(t *testing.T) {
	t.Parallel()
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "qpacer/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range unlinked {
		for _, pattern := range rule.packages {
			found := false
			for line := range strings.Lines(string(listing)) {
				names := strings.Fields(line)
				if !isAmong(names[0], []string{pattern}) {
					continue
				}
				found = true
				if i := slices.IndexFunc(names[1:], func(name string) bool { return isAmong(name, rule.never) }); i >= 0 {
					t.Errorf("%s links %s, but %s", names[0], names[1+i], rule.why)
				}
			}
			if !found {
				t.Errorf("there is no package %s: bring its rule up to date", pattern)
			}
		}
	}
}
