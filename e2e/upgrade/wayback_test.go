package upgrade

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/policy"
	"qpacer/wire"
)

func TestABackupIsTheWayBackFromAnUpgrade(t *testing.T) { forEachRelease(t, testWayBack) }

// testWayBack runs the commands in docs/guides/back-up-and-upgrade.md.
func testWayBack(t *testing.T, r release) {
	url := r.database(t)
	tables := tablesOf(t, url)
	before := contents(t, url, tables)
	backup := filepath.Join(t.TempDir(), "qpacer.dump")
	runTool(t, "pg_dump", "--format=custom", "--file", backup, "--dbname", url)
	config := daemon.ServerConfig{DatabaseURL: url, AdminToken: adminToken}
	upgraded := serve(t, config)
	later := wire.Policy{Spec: policy.Spec{Name: "later", QPSelector: "tenant=later", Rate: "1Gbps", Scope: policy.ScopeFleet}}
	_, err := client.New([]string{upgraded.URL}, adminToken, nil).PutPolicy(t.Context(), later, client.Options{})
	testrig.Check(t, err)
	upgraded.Stop()

	runTool(t, "pg_restore", "--clean", "--if-exists", "--no-owner", "--single-transaction", "--dbname", url, backup)
	after := contents(t, url, tables)
	if !slices.Equal(after, before) {
		differs := func(from, in []string) []string {
			return slices.DeleteFunc(slices.Clone(from), func(line string) bool { return slices.Contains(in, line) })
		}
		t.Errorf("the release would not find its tables as it left them:\nlost %.1000q\nnew %.1000q", differs(before, after), differs(after, before))
	}

	// The tables that the backup did not know are still there, and must not hinder a second try.
	r.expectRecordedAnswers(t, serve(t, config))
}

func runTool(t *testing.T, name string, args ...string) string {
	output, err := exec.CommandContext(t.Context(), postgrestest.Bin(t, name), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%.1500s", name, err, output)
	}
	return string(output)
}

func tablesOf(t *testing.T, url string) []string {
	conn, err := pgx.Connect(t.Context(), url)
	testrig.Check(t, err)
	defer conn.Close(t.Context())
	rows, _ := conn.Query(t.Context(), `SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'`)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	testrig.Check(t, err)
	return tables
}

// restriction is a line of a dump that has a random key.
var restriction = regexp.MustCompile(`(?m)^\\(un)?restrict .*$`)

// contents returns the lines that define and fill some tables.
func contents(t *testing.T, url string, tables []string) []string {
	args := []string{"--dbname", url}
	for _, table := range tables {
		args = append(args, "--table", table)
	}
	return strings.Split(restriction.ReplaceAllString(runTool(t, "pg_dump", args...), ""), "\n")
}
