package layout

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

// part is the rule for a folder, and for those below it that have none of their own.
type part struct {
	// imports lists the other parts that it may import, besides those in forAll.
	imports string
	why     string
	// pure is set for code that decides, which has no I/O, lock or clock.
	pure bool
}

// shared is what both sides of the wire may import.
const shared = "policy wire internal/budget internal/rules internal/stream internal/wording "

// controlParts are those that control puts together, and api calls.
const controlParts = "control/auth control/fleet control/hostlink control/intent control/mirror control/past control/plan control/query "

// forAll are the parts that any other may import.
var forAll = []string{"rdma", "internal/plumbing/field"}

var parts = map[string]part{
	// The documented Go API.
	"rdma":   {why: "it is the vocabulary that all others share", pure: true},
	"policy": {why: "any client must be able to link it", pure: true},
	"wire":   {imports: "policy", why: "both ends of the API build on it"},
	"client": {imports: "policy wire", why: "a client must not pull in the server"},

	// What both sides share.
	"internal/budget":    {why: "hosts, plans and the server share one calculation", pure: true},
	"internal/rules":     {imports: "policy internal/budget internal/wording", why: "one resolver serves both the agents and the plans", pure: true},
	"internal/history":   {imports: shared, why: "it decides what is stored of the past", pure: true},
	"internal/stream":    {imports: shared + "internal/plumbing", why: "both ends of the stream build on it"},
	"internal/wording":   {imports: "policy wire internal/timespec", why: "the server, the CLI and the dashboard say the same", pure: true},
	"internal/timespec":  {imports: "policy", why: "it only reads and writes times"},
	"internal/inventory": {why: "it reads what real hosts print, and holds no opinion on policies"},

	// The plumbing.
	"internal/plumbing":       {imports: "policy wire internal/timespec", why: "what all may use must not bring a side with it"},
	"internal/plumbing/field": {why: "pure code uses it", pure: true},

	// The server.
	"migrations":     {why: "it only embeds files"},
	"openapi":        {why: "it only embeds files"},
	"store/record":   {imports: shared + "internal/history", why: "pure code reads these rows"},
	"store":          {imports: shared + "internal/history internal/plumbing migrations store/record", why: "it holds the SQL and makes no decisions"},
	"control/fleet":  {imports: shared + "store/record", why: "a snapshot is worked out from rows alone", pure: true},
	"control/plan":   {imports: shared + "control/fleet agent/core", why: "a plan runs the agent's own code on a snapshot", pure: true},
	"control/auth":   {imports: "wire control/fleet", why: "a token is judged by a snapshot alone"},
	"control/ingest": {imports: shared + "control/fleet control/plan store store/record", why: "it turns reports into rows, and leaves storing them to its caller"},
	"control/mirror": {imports: shared + "control/fleet control/ingest internal/plumbing store store/record", why: "the other parts build on it"},
	"control/hostlink": {
		imports: shared + "control/auth control/fleet control/ingest control/mirror internal/plumbing store store/record",
		why:     "the hosts' streams know nothing of users' requests",
	},
	"control/query": {imports: shared + "control/fleet control/ingest control/plan store store/record", why: "it answers from the snapshot that it is given"},
	"control/intent": {
		imports: shared + "control/auth control/fleet control/mirror control/plan control/query internal/plumbing internal/timespec store store/record",
		why:     "a write reaches hosts only through the database",
	},
	"control/past": {
		imports: shared + "control/fleet control/mirror control/plan control/query internal/history internal/plumbing store",
		why:     "history holds up neither reports nor writes",
	},
	"control": {imports: shared + controlParts + "internal/plumbing store", why: "the server's work knows neither HTTP nor devices"},
	"api": {
		imports: shared + controlParts + "control internal/history internal/inventory internal/plumbing internal/timespec openapi store store/record",
		why:     "the server learns of devices only from their agents",
	},
	"web": {imports: "client policy wire internal/plumbing internal/timespec internal/wording", why: "the dashboard is a client of the API, and has no way round its roles"},

	// The host.
	"agent/core": {imports: shared + "internal/plumbing", why: "agents and plans run this one state machine", pure: true},
	"agent":      {imports: shared + "agent/core internal/plumbing", why: "it knows no back end and no server"},
	"agent/linux": {
		imports: "agent agent/core policy internal/inventory internal/plumbing internal/rules agent/linux/kernel agent/linux/qptable",
		why:     "it is a back end of the agent, and decides no limit",
	},
	"agent/linux/kernel":  {imports: "agent/linux", why: "it only speaks the kernel's interfaces"},
	"agent/linux/qptable": {imports: "agent/core agent/linux/kernel internal/rules", why: "scenarios test its matching of handles to QPs", pure: true},

	// The simulator.
	"devicesim": {imports: "internal/plumbing internal/timespec", why: "the simulators judge the resolver, so they share no validation with it"},
	"devicesim/simapi": {
		imports: "agent agent/core devicesim policy wire internal/plumbing internal/stream openapi",
		why:     "a simulated host reaches the server only by its agent's stream",
	},

	// The program.
	"cmd/qpacer":     {imports: "cmd/cli", why: "it is only main"},
	"cmd/terminal":   {why: "it only lays out text"},
	"cmd/policyfile": {imports: shared + "internal/plumbing internal/timespec", why: "reading a file asks no server"},
	"cmd/daemon": {
		imports: "agent agent/linux api control control/auth control/intent devicesim devicesim/simapi policy wire internal/inventory internal/plumbing store web",
		why:     "it wires the parts up, and knows no flags or terminal",
	},
	"cmd/cli": {
		imports: shared + "cmd/daemon cmd/policyfile cmd/terminal agent agent/linux client control control/plan devicesim/simapi " +
			"internal/history internal/inventory internal/plumbing internal/timespec",
		why: "it reaches a server through client, and starts one through cmd/daemon",
	},
}

// pureLibraries are the only packages from outside the module that a pure part may import. None does I/O for it.
var pureLibraries = strings.Fields(`bytes cmp container/heap crypto/sha256 encoding/binary encoding/hex encoding/json errors fmt
	hash/crc32 hash/fnv hash/maphash iter maps math math/big math/bits reflect regexp slices sort strconv strings sync time
	unicode unicode/utf8 unique k8s.io/apimachinery/pkg/labels k8s.io/apimachinery/pkg/selection`)

// impureNames are what those libraries have of clocks, output and locks. A pool or a once changes no result.
// Of package kernel, pure code may use the readings, and nothing through which a system call can be made.
var impureNames = strings.Fields(`time.Now time.Since time.Until time.Sleep time.After time.AfterFunc time.Tick time.NewTimer time.NewTicker
	fmt.Print fmt.Printf fmt.Println sync.Mutex sync.RWMutex sync.Cond sync.WaitGroup sync.Map
	kernel.System kernel.Calls kernel.Device kernel.Verbs kernel.Context kernel.File`)

// partOf returns the nearest folder at or above dir that has a rule, or "." if none has.
func partOf(dir string) string {
	for dir != "." {
		if _, hasRule := parts[dir]; hasRule {
			break
		}
		dir = path.Dir(dir)
	}
	return dir
}

// source is a file of the product, which leaves out tests and e2e.
type source struct {
	name, part string
	syntax     *ast.File
}

func readSources(t *testing.T) (sources []source) {
	const root = "../.."
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		isProduct := strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(name, "e2e/")
		if err != nil || !isProduct {
			return err
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), path.Join(root, name), nil, parser.SkipObjectResolution)
		sources = append(sources, source{name, partOf(path.Dir(name)), syntax})
		return err
	})
	if err != nil || len(sources) == 0 {
		t.Fatalf("read %d files: %v", len(sources), err)
	}
	return sources
}

// imports returns the folders of the module that a file imports, and the other packages.
func (s source) imports() (ours, libraries []string) {
	for _, spec := range s.syntax.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if dir, isOurs := strings.CutPrefix(imported, "qpacer/"); isOurs {
			ours = append(ours, dir)
		} else {
			libraries = append(libraries, imported)
		}
	}
	return ours, libraries
}

func TestEachPartImportsOnlyWhatItsRuleAllows(t *testing.T) {
	for _, file := range readSources(t) {
		rule, hasRule := parts[file.part]
		if !hasRule {
			t.Errorf("%s: give its folder a rule in this test", file.name)
			continue
		}
		allowed := slices.Concat(strings.Fields(rule.imports), forAll, []string{file.part})
		ours, _ := file.imports()
		for _, dir := range ours {
			if !slices.Contains(allowed, partOf(dir)) {
				t.Errorf("%s imports %s, but %s", file.name, dir, rule.why)
			}
		}
	}
}

func TestAllSQLIsInTheStore(t *testing.T) {
	for _, file := range readSources(t) {
		if file.part == "store" || file.part == "internal/plumbing" {
			continue
		}
		_, libraries := file.imports()
		for _, library := range libraries {
			if strings.Contains(library, "jackc/pgx") {
				t.Errorf("%s imports %s", file.name, library)
			}
		}
	}
}

func TestPurePartsHaveNoIOLockOrClock(t *testing.T) {
	for _, file := range readSources(t) {
		if !parts[file.part].pure {
			continue
		}
		_, libraries := file.imports()
		for _, library := range libraries {
			if !slices.Contains(pureLibraries, library) {
				t.Errorf("%s imports %s", file.name, library)
			}
		}
		for node := range ast.Preorder(file.syntax) {
			if use := impureUse(node); use != "" {
				t.Errorf("%s uses %s", file.name, use)
			}
		}
	}
}

// impureUse names what a piece of code does that pure code may not, or returns "".
func impureUse(node ast.Node) string {
	switch node := node.(type) {
	case *ast.GoStmt:
		return "a goroutine"
	case *ast.SelectorExpr:
		library, isName := node.X.(*ast.Ident)
		if isName && slices.Contains(impureNames, library.Name+"."+node.Sel.Name) {
			return library.Name + "." + node.Sel.Name
		}
	}
	return ""
}
