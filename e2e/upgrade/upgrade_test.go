package upgrade

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/history"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/policy"
	"qpacer/wire"
)

func TestMain(m *testing.M) { os.Exit(postgrestest.Main(m)) }

const adminToken = "qp_kept-in-the-directory"

// release is one whose stored data is kept in testdata.
type release struct {
	name string
	// lastRevision is that of its database's last policy write.
	lastRevision int64
}

var releases = []release{{"00fbed9", 13}, {"c2dfc93", 15}}

func forEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, r := range releases {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

func (r release) read(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", r.name, name))
	testrig.Check(t, err)
	return data
}

// database returns the URL of a new database that holds what the release left.
func (r release) database(t *testing.T) string {
	url := postgrestest.URL(t)
	conn, err := pgx.Connect(t.Context(), url)
	testrig.Check(t, err)
	_, err = conn.Exec(t.Context(), string(r.read(t, "database.sql")))
	testrig.Check(t, errors.Join(err, conn.Close(t.Context())))
	return url
}

func serve(t *testing.T, config daemon.ServerConfig) *daemon.Server {
	config.Timing.Retention = history.RetentionMax // the fixtures age
	return testrig.Server(t, config)
}

func TestAReleasedDatabaseOpensWhole(t *testing.T) { forEachRelease(t, testDatabase) }

func testDatabase(t *testing.T, r release) {
	ctx := t.Context()
	server := serve(t, daemon.ServerConfig{DatabaseURL: r.database(t), AdminToken: adminToken})
	r.expectRecordedAnswers(t, server)

	// The old tokens work, the hosts return to the old policies, and the revisions go on from the last.
	var secrets map[string]string
	testrig.Check(t, json.Unmarshal(r.read(t, "tokens.json"), &secrets))
	uplink := daemon.Uplink{Servers: []string{server.URL}, Token: secrets["root"], ReportInterval: 200 * time.Millisecond}
	testrig.Simulator(t, simapi.DemoFleet(), uplink)
	operator := client.New([]string{server.URL}, secrets["ci"], nil)
	back, err := operator.Rollback(ctx, "batch", wire.Rollback{}, client.Options{Wait: time.Minute})
	if err != nil || back.Revision != r.lastRevision+1 || back.Rate != "20Gbps" {
		t.Errorf("rolled back to %+v (%v), want revision %d with 20Gbps", back, err, r.lastRevision+1)
	}
	for _, name := range []string{"batch", "video", "infer", "analytics"} {
		await.Until(t, func() error {
			p, err := operator.Policy(ctx, name, time.Second)
			if err == nil && p.Status.State != policy.StateEnforced {
				return fmt.Errorf("%s is not enforced: %+v", name, p.Status)
			}
			return err
		})
	}
}

func TestAReleasedDataDirectoryOpensWhole(t *testing.T) { forEachRelease(t, testDataDirectory) }

// A cluster is 40 MB and fits one version of PostgreSQL, so the directory is made here, step by step as the release made it.
func testDataDirectory(t *testing.T, r release) {
	dir, err := os.MkdirTemp("", "qpacer-upgrade-") // unlike t.TempDir's, another user can enter it
	testrig.Check(t, err)
	t.Cleanup(func() { testrig.Check(t, os.RemoveAll(dir)) })
	cluster := filepath.Join(dir, "pgdata")
	process := &syscall.SysProcAttr{}
	testrig.Check(t, errors.Join(os.Chmod(dir, 0o711), os.Mkdir(cluster, 0o700)))
	if os.Geteuid() == 0 {
		const nobody = 65534
		process.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		testrig.Check(t, os.Chown(cluster, nobody, nobody))
	}
	run := func(input []byte, program string, args ...string) {
		cmd := exec.CommandContext(t.Context(), postgrestest.Bin(t, program), args...)
		cmd.Dir = "/"
		cmd.Stdin = bytes.NewReader(input)
		cmd.SysProcAttr = process
		cmd.Env = []string{"PGDATA=" + cluster}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%.2000s", program, err, output)
		}
	}
	run(nil, "initdb", "--username", "qpacer", "--encoding", "UTF8", "--locale", "C", "--auth-local", "trust", "--auth-host", "scram-sha-256", "--no-sync")
	run([]byte("CREATE DATABASE qpacer"), "postgres", "--single", "-F", "postgres")
	run(r.read(t, "database.sql"), "postgres", "--single", "-F", "-j", "-c", "exit_on_error=on", "qpacer")
	for name, text := range map[string]string{"admin-token": adminToken + "\n", "postgres.lock": "", "postgres.busy": "", "postgres.log": ""} {
		testrig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	testrig.Check(t, os.Chmod(dir, 0o700))
	r.expectRecordedAnswers(t, serve(t, daemon.ServerConfig{DataDir: dir}))
}

// expectRecordedAnswers asks what the release was asked, and needs all that it said.
func (r release) expectRecordedAnswers(t *testing.T, server *daemon.Server) {
	lines := bytes.Split(bytes.TrimSpace(r.read(t, "answers.jsonl")), []byte("\n"))
	for _, line := range lines {
		recorded := decode(t, bytes.NewReader(line))
		path := recorded["path"].(string)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
		testrig.Check(t, err)
		request.Header.Set("Authorization", "Bearer "+adminToken)
		response, err := http.DefaultClient.Do(request)
		testrig.Check(t, err)
		answer := decode(t, response.Body)
		if strings.HasPrefix(path, "/v1/events") {
			// The server that was just started may have added some.
			events, _ := answer["items"].([]any)
			had := len(recorded["answer"].(map[string]any)["items"].([]any))
			answer["items"] = events[max(len(events)-had, 0):]
		}
		if err := lacks(answer, recorded["answer"], ""); err != nil {
			t.Errorf("%s answered %d:\n%.1500v", path, response.StatusCode, err)
		}
		testrig.Check(t, response.Body.Close())
	}
}

func decode(t *testing.T, text io.Reader) (object map[string]any) {
	decoder := json.NewDecoder(text)
	decoder.UseNumber()
	testrig.Check(t, decoder.Decode(&object))
	return object
}

// judged are the fields that are not stored but worked out on each read, by rules that may change. Some follow
// from the time, or from the fixture's having been restored.
var judged = []string{
	"detail", "tx_kbps", "rx_kbps", "used_kbps", "overcommit_kbps", "from", "to", "step_seconds",
	"status.state", "status.qps", "granted_kbps", "hosts.disconnected", "hosts.maintenance", "frozen_by_hosts",
}

// isExpiry reports whether an object tells of one. Its time is when the policy ended, and earlier releases gave when they noticed.
func isExpiry(object map[string]any) bool {
	return object["expired"] == true || object["kind"] == string(wire.PolicyExpired)
}

func isJustBefore(present, recorded any) bool {
	ended, _ := time.Parse(time.RFC3339, fmt.Sprint(present)) // the zero time is not just before any
	noticed, _ := time.Parse(time.RFC3339, fmt.Sprint(recorded))
	return !ended.After(noticed) && noticed.Sub(ended) < time.Second
}

// lacks says what a recorded value has and the present one does not. Objects may have gained fields.
func lacks(present, recorded any, path string) error {
	var errs []error
	switch recorded := recorded.(type) {
	case map[string]any:
		object, _ := present.(map[string]any)
		for key, value := range recorded {
			if key == "time" && isExpiry(recorded) && isJustBefore(object[key], value) {
				continue
			}
			if !slices.ContainsFunc(judged, func(field string) bool { return strings.HasSuffix(path+"."+key, "."+field) }) {
				errs = append(errs, lacks(object[key], value, path+"."+key))
			}
		}
	case []any:
		list, _ := present.([]any)
		if len(list) != len(recorded) {
			return fmt.Errorf("%s has %d items, and had %d", path, len(list), len(recorded))
		}
		for i, item := range recorded {
			errs = append(errs, lacks(list[i], item, fmt.Sprintf("%s[%d]", path, i)))
		}
	default:
		if present != recorded {
			return fmt.Errorf("%s is %v, and was %v", path, present, recorded)
		}
	}
	return errors.Join(errs...)
}
