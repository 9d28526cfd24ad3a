package manual

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/cmd/cli"
	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/internal/plumbing/testtool"
)

const root = "../../"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "qpacer" {
		os.Exit(cli.Main())
	}
	os.Exit(postgrestest.Main(m))
}

// block is some commands of a page.
type block struct {
	line     int
	commands string
}

var (
	fenced   = regexp.MustCompile("(?ms)^```(sh|console)\n(.*?)^```")
	ours     = regexp.MustCompile(`qpacer |QPACER_`)
	prompted = regexp.MustCompile(`(?m)^\$ (.*\n)`)
)

// blocksOf returns a page's sh blocks, and of its console blocks the lines that have a prompt.
func blocksOf(page string) (blocks []block) {
	for _, at := range fenced.FindAllStringSubmatchIndex(page, -1) {
		language := page[at[2]:at[3]]
		text := page[at[4]:at[5]]
		b := block{line: 1 + strings.Count(page[:at[0]], "\n"), commands: text}
		if language == "console" {
			b.commands = ""
			for _, command := range prompted.FindAllStringSubmatch(text, -1) {
				b.commands += command[1]
			}
		}
		blocks = append(blocks, b)
	}
	return blocks
}

// Each page has a demo and a directory of its own, and its blocks run in order, each in a new shell.
func TestTheManualsCommandsWork(t *testing.T) {
	pages := []string{root + "README.md"}
	testrig.Check(t, filepath.WalkDir(root+"docs", func(path string, _ os.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	}))
	for _, page := range pages {
		text, err := os.ReadFile(page)
		testrig.Check(t, err)
		blocks := blocksOf(string(text))
		if !slices.ContainsFunc(blocks, func(b block) bool { return ours.MatchString(b.commands) }) {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			s := newShell(t)
			for _, b := range blocks {
				if err := s.run(t, b.commands); err != nil {
					t.Errorf("%s:%d: %v", strings.TrimPrefix(page, root), b.line, err)
				}
			}
		})
	}
}

// shell runs commands where a reader would: beside a demo, with its token at hand.
type shell struct {
	bash, prelude, dir string
	env                []string
	// addresses turns the default ports into the demo's.
	addresses *strings.Replacer
	admin     *client.Client
	// demoHosts is how many are connected while no block runs.
	demoHosts int
}

func newShell(t *testing.T) shell {
	prelude, err := os.ReadFile("testdata/shell.bash")
	testrig.Check(t, err)
	dataDir := t.TempDir()
	demo := testrig.Demo(t, daemon.DemoConfig{DataDir: dataDir})
	database := postgrestest.URL(t)
	admin := testrig.Client(demo.Server)
	size, err := admin.Fleet(t.Context())
	testrig.Check(t, err)
	return shell{
		admin: admin, demoHosts: size.HostsConnected,
		bash: testtool.Require(t, "bash"), prelude: string(prelude), dir: readersFiles(t),
		env: []string{
			"PATH=" + safePrograms(t), "QPACER_SERVER=" + demo.URL, "QPACER_TOKEN=" + demo.AdminToken, "QPACER_DATA_DIR=" + dataDir,
			"SIMULATOR=" + demo.Simulator.URL, "QPACER_DATABASE_URL=" + database, "OWN_DATABASE=" + database, "GORACE=atexit_sleep_ms=0",
		},
		addresses: strings.NewReplacer("http://127.0.0.1:8080", demo.URL, "http://127.0.0.1:8081", demo.Simulator.URL),
	}
}

// safePrograms returns a directory with all that the commands may run.
func safePrograms(t *testing.T) (dir string) {
	self, err := os.Executable()
	testrig.Check(t, err)
	dir = t.TempDir()
	for name, path := range map[string]string{
		"qpacer": self, "curl": testtool.Require(t, "curl"), "openssl": testtool.Require(t, "openssl"), "sleep": testtool.Require(t, "sleep"),
		"pg_dump": postgrestest.Bin(t, "pg_dump"), "pg_restore": postgrestest.Bin(t, "pg_restore"),
	} {
		testrig.Check(t, os.Symlink(path, filepath.Join(dir, name)))
	}
	return dir
}

// readersFiles returns a directory with the files that the pages take their reader to have.
func readersFiles(t *testing.T) (dir string) {
	dir = t.TempDir()
	testrig.Check(t, os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(root+"examples")))
	testrig.Check(t, os.CopyFS(filepath.Join(dir, "policies"), os.DirFS(root+"examples/policies")))
	testrig.Check(t, os.Mkdir(filepath.Join(dir, "hosts"), 0o700))
	for host, device := range map[string]inventorytest.Device{"gpu-7": inventorytest.BnxtRe(), "store-7": inventorytest.Mlx5()} {
		testrig.Check(t, os.WriteFile(filepath.Join(dir, "hosts", host+".txt"), []byte(device.Devinfo()+inventorytest.QPListing(device)), 0o600))
	}
	return dir
}

func (s shell) run(t *testing.T, commands string) error {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	failures := filepath.Join(t.TempDir(), "failures")
	cmd := exec.CommandContext(ctx, s.bash, "-c", s.prelude+s.addresses.Replace(commands)+"finish")
	cmd.Dir = s.dir
	cmd.Env = append(slices.Clone(s.env), "FAILURES="+failures)
	cmd.WaitDelay = time.Second
	var complaints strings.Builder
	cmd.Stderr = &complaints
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w\n%s", err, &complaints)
	}
	if failed, _ := os.ReadFile(failures); len(failed) > 0 {
		return fmt.Errorf("%s%s", failed, &complaints)
	}
	return await.Poll(ctx, 100*time.Millisecond, func() error {
		size, err := s.admin.Fleet(ctx)
		if err == nil && size.HostsConnected != s.demoHosts {
			return fmt.Errorf("%d hosts are connected, and the demo has %d", size.HostsConnected, s.demoHosts)
		}
		return err
	})
}
