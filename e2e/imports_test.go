package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers says what each folder may import of the module, besides its own packages. All may import
// rdma, all but rdma and policy may import internal, and policy's types go wherever wire's do.
var layers = map[string]struct{ imports, why string }{
	"rdma":       {"", "it is the vocabulary that all others share"},
	"policy":     {"", "any client must be able to link it"},
	"budget":     {"", "hosts, plans and the server share one pure calculation"},
	"rules":      {"policy budget", "one pure resolver serves both the agents and the plans"},
	"wire":       {"policy", "both ends of the API build on it"},
	"stream":     {"budget rules wire", "both ends of the stream build on it"},
	"history":    {"stream wire", "it decides what is stored of the past, with no I/O"},
	"client":     {"wire", "a client must not pull in the server"},
	"web":        {"client wire", "the dashboard is a client of the API, and has no way round its roles"},
	"agent":      {"agent/core budget rules stream wire", "it must fit into a real process, so it knows no simulator and no server"},
	"store":      {"budget history rules stream wire migrations", "it holds the SQL and makes no decisions"},
	"control":    {"agent/core budget history rules store stream wire", "the server's work knows neither HTTP nor devices"},
	"api":        {"budget control history rules store stream inventory wire openapi", "the server learns of devices only from their agents"},
	"host":       {"agent agent/core inventory policy rules", "it is a back end of the agent, and decides no limit"},
	"inventory":  {"", "it reads what real hosts print, and holds no opinion on policies"},
	"devicesim":  {"", "the simulators judge the resolver, so they share no validation with it"},
	"migrations": {"", "it only embeds files"},
	"openapi":    {"", "it only embeds files"},
	"internal":   {"wire", "plumbing that all may use must not bring a layer with it"},

	"cmd/qpacer":     {"cmd/cli", "it is only main"},
	"cmd/cli":        {"cmd/daemon cmd/policyfile cmd/terminal agent client control devicesim/simapi history host inventory rules wire", "it reaches a server through client, and starts one through cmd/daemon"},
	"cmd/daemon":     {"agent api control devicesim devicesim/simapi host inventory store web wire", "it wires the parts up, and knows no flags or terminal"},
	"cmd/policyfile": {"rules wire", "reading a file asks no server"},
	"cmd/terminal":   {"", "it only lays out text"},

	"agent/core":       {"budget rules stream wire", "agents and plans run this one state machine"},
	"internal/field":   {"", "pure code uses it"},
	"devicesim/simapi": {"devicesim agent agent/core stream wire openapi", "a simulated host reaches the server only by its agent's stream"},
}

// pure are the only imports from outside the module that the pure layers may have. None does I/O for them.
var pure = strings.Fields(`crypto/sha256 encoding/binary hash/crc32 sync bytes cmp container/heap encoding/json errors fmt hash/fnv hash/maphash iter maps math math/big math/bits reflect regexp slices sort strconv
	strings time unicode unicode/utf8 unique k8s.io/apimachinery/pkg/labels k8s.io/apimachinery/pkg/selection`)

var impureCalls = strings.Fields(`time.Now time.Since time.Until time.Sleep time.After time.AfterFunc time.Tick time.NewTimer time.NewTicker
	fmt.Print fmt.Printf fmt.Println`)

func layerOf(dir string) string {
	if strings.HasPrefix(dir, "devicesim/simapi") {
		return "devicesim/simapi"
	}
	if dir == "internal/field" || dir == "agent/core" {
		return dir
	}
	if strings.HasPrefix(dir, "cmd/") {
		return dir
	}
	top, _, _ := strings.Cut(dir, "/")
	return top
}

func mayImport(from, to string) bool {
	allowed := strings.Fields(layers[from].imports)
	return to == from || to == "internal/field" || to == "rdma" || to == "internal" && from != "rdma" && from != "policy" ||
		slices.Contains(allowed, to) || to == "policy" && slices.Contains(allowed, "wire")
}

func TestTheImportGraph(t *testing.T) {
	t.Parallel()
	module, checked := os.DirFS(".."), 0
	err := fs.WalkDir(module, ".", func(name string, _ fs.DirEntry, err error) error {
		layer := layerOf(path.Dir(name))
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || layer == "e2e" {
			return err
		}
		if _, known := layers[layer]; !known {
			t.Errorf("%s: give %s a rule in this test", name, layer)
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.SkipObjectResolution)
		if err == nil {
			checkImports(t, name, layer, file)
			checked++
		}
		return err
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d files: %v", checked, err)
	}
}

func checkImports(t *testing.T, name, layer string, file *ast.File) {
	isPure := layer == "rdma" || layer == "policy" || layer == "rules" || layer == "agent/core" || layer == "budget"
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		switch dir, ours := strings.CutPrefix(imported, "qpacer/"); {
		case ours && !mayImport(layer, layerOf(dir)):
			t.Errorf("%s imports %s, but %s", name, imported, layers[layer].why)
		case !ours && isPure && !slices.Contains(pure, imported):
			t.Errorf("%s imports %s, but %s does no I/O", name, imported, layer)
		case strings.Contains(imported, "jackc/pgx") && layer != "store" && layer != "internal":
			t.Errorf("%s imports %s, but all SQL belongs in store", name, imported)
		}
	}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok && isPure {
			if from, ok := selector.X.(*ast.Ident); ok && from.Name == "sync" && selector.Sel.Name != "Pool" {
				t.Errorf("%s uses sync.%s, but %s has no locks", name, selector.Sel.Name, layer)
			}
			if pkg, ok := selector.X.(*ast.Ident); ok && slices.Contains(impureCalls, pkg.Name+"."+selector.Sel.Name) {
				t.Errorf("%s uses %s.%s, but %s has no clock and does no I/O", name, pkg.Name, selector.Sel.Name, layer)
			}
		}
	}
}
