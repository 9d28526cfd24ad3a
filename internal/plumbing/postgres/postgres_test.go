package postgres

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

const ownerDirVariable = "QPACER_TEST_POSTGRES_DIR"

// TestMain doubles as a process that owns a server until it is killed or its input closes.
func TestMain(m *testing.M) {
	dir := os.Getenv(ownerDirVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	s, err := Start(context.Background(), dir, noSync)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(s.URL())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

var noSync = Setting("fsync", "off")

func start(t *testing.T, dir string, opts ...Option) *Server {
	t.Helper()
	s, err := Start(t.Context(), dir, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, s.Stop()) })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// query runs statements and returns the first value of the last one, if it has any.
func query(t *testing.T, address, statements string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), address)
	must(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), statements).ReadAll()
	must(t, err)
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

func writeNote(t *testing.T, address string) {
	t.Helper()
	query(t, address, "CREATE TABLE notes AS SELECT 'größe' AS note")
}

func checkNote(t *testing.T, address string) {
	t.Helper()
	if got := query(t, address, "SELECT note FROM notes"); got != "größe" {
		t.Errorf("the note is %q", got)
	}
}

func TestDataOutlastsTheServerUnderAnAwkwardPath(t *testing.T) {
	home := t.TempDir()
	must(t, os.Chmod(home, 0o700))
	t.Chdir(home)
	t.Setenv("PGPORT", "1")
	t.Setenv("PGDATA", "/nowhere")
	t.Setenv("PGSSLMODE", "require")
	dir := filepath.Join("it's my data, $really", strings.Repeat("long", 50))

	s := start(t, dir)
	writeNote(t, s.URL())
	for name, want := range map[string]string{
		"fsync": "on", "synchronous_commit": "on", "full_page_writes": "on",
		"server_encoding": "UTF8", "listen_addresses": "",
	} {
		if got := query(t, s.URL(), "SHOW "+name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if got := query(t, s.URL(), "SELECT datcollate FROM pg_database WHERE datname = current_database()"); got != "C" {
		t.Errorf("the collation is %q", got)
	}
	for _, private := range []string{home, dir, s.dir.runDir} {
		info, err := os.Stat(private)
		must(t, err)
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); info.Mode().Perm() != 0o700 || owner != os.Geteuid() {
			t.Errorf("%s has mode %v and owner %d", private, info.Mode(), owner)
		}
	}
	must(t, s.Stop())
	if _, err := os.Stat(s.dir.runDir); err == nil {
		t.Error("the socket directory outlived the server")
	}
	if s.Restart(t.Context()) == nil {
		t.Error("restarted without the directory's lock")
	}

	s = start(t, dir)
	dump, err := exec.Command(s.Bin("pg_dump"), s.URL()).CombinedOutput()
	if err != nil || !strings.Contains(string(dump), "größe") {
		t.Errorf("pg_dump: %v\n%s", err, dump)
	}
}

func TestCrashAndRestartOverTCP(t *testing.T) {
	t.Parallel()
	s := start(t, t.TempDir(), noSync, ListenTCP(0))
	address := s.URL()
	writeNote(t, address)
	query(t, address, "CREATE UNLOGGED TABLE scratch AS SELECT 1")

	guess, err := url.Parse(address)
	must(t, err)
	guess.User = url.UserPassword(superuser, "guess")
	if _, err := pgx.Connect(t.Context(), guess.String()); err == nil || !strings.Contains(err.Error(), "28P01") {
		t.Errorf("a wrong password got %v", err)
	}

	// Recovery empties unlogged tables, which tells a crash from a clean shutdown.
	must(t, s.Restart(t.Context()))
	if got := query(t, address, "SELECT count(*) FROM scratch"); got != "1" {
		t.Errorf("%s unlogged rows after a clean restart", got)
	}
	must(t, s.Crash())
	if _, err := pgx.Connect(t.Context(), address); err == nil || s.PID() != 0 {
		t.Errorf("still up after a crash, as process %d", s.PID())
	}
	must(t, s.Restart(t.Context()))
	if got := query(t, address, "SELECT count(*) FROM scratch"); got != "0" {
		t.Errorf("%s unlogged rows after a crash", got)
	}

	must(t, syscall.Kill(s.PID(), syscall.SIGKILL))
	must(t, s.Restart(t.Context()))
	checkNote(t, address)
}

func TestTakingOverFromAKilledOwner(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env = append(os.Environ(), ownerDirVariable+"="+dir)
	owner.Stderr = os.Stderr
	input, err := owner.StdinPipe()
	must(t, err)
	defer input.Close()
	output, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	t.Cleanup(func() { _ = owner.Wait() })
	address, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	address = strings.TrimSpace(address)

	if _, err := Start(t.Context(), dir); !errors.Is(err, ErrInUse) || !strings.Contains(err.Error(), dir) {
		t.Fatalf("a second owner got %v", err)
	}
	writeNote(t, address)

	// Start waits for the old server to end, so this also shows that it dies with its parent.
	must(t, owner.Process.Kill())
	checkNote(t, start(t, dir, noSync).URL())

	old, err := url.Parse(address)
	must(t, err)
	if _, err := os.Stat(old.Query().Get("host")); err == nil {
		t.Error("the killed owner's socket directory is still there")
	}
}

func TestAFailedStartSaysWhyAndFreesTheDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Start(cancelled, dir); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled start got %v", err)
	}

	// What an interrupted initdb leaves.
	must(t, os.MkdirAll(filepath.Join(dir, "pgdata.new", "base"), 0o700))
	_, err := Start(t.Context(), dir, noSync, Setting("max_conections", "5"))
	if err == nil || !strings.Contains(err.Error(), `unrecognized configuration parameter "max_conections"`) {
		t.Errorf("a bad setting got %v", err)
	}
	must(t, start(t, dir, noSync).Stop())

	must(t, os.WriteFile(filepath.Join(dir, "pgdata", "PG_VERSION"), []byte("999\n"), 0o600))
	if _, err := Start(t.Context(), dir); !errors.Is(err, ErrNotInstalled) || !strings.Contains(err.Error(), "version 999") {
		t.Errorf("data of another version got %v", err)
	}
}

func TestFindBinDir(t *testing.T) {
	install := func(version string, programs ...string) string {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		for _, program := range programs {
			script := "#!/bin/sh\necho 'postgres (PostgreSQL) " + version + "'\n"
			must(t, os.WriteFile(filepath.Join(dir, program), []byte(script), 0o755))
		}
		return dir
	}
	v9 := install("9.6.24", "postgres", "initdb")
	v12 := install("12.22", "postgres", "initdb")
	v15 := install("15.18 (Debian 15.18-0+deb12u1)", "postgres", "initdb")
	v18 := install("18beta1", "postgres", "initdb")
	incomplete := install("19.0", "postgres")
	linked := t.TempDir()
	must(t, os.Symlink(filepath.Join(v15, "postgres"), filepath.Join(linked, "postgres")))

	for _, c := range []struct {
		name   string
		groups [][]string
		major  int
		want   string
	}{
		{"the newest", [][]string{{v15, v18, v9, incomplete}}, 0, v18},
		{"PATH before the newest", [][]string{{incomplete}, {v15}, {v18}}, 0, v15},
		{"the data's version before PATH", [][]string{{v18}, {v9, v15}}, 15, v15},
		{"a link's real directory", [][]string{{linked}}, 0, v15},
		{"one that is new enough before PATH", [][]string{{v12}, {v15}}, 0, v15},
		{"only old ones", [][]string{{v12, v9}}, 0, ""},
		{"only another version", [][]string{{v18}}, 15, ""},
		{"none", [][]string{{incomplete}}, 0, ""},
	} {
		got, err := findBinDir(t.Context(), c.groups, c.major)
		if got != c.want || errors.Is(err, ErrNotInstalled) != (c.want == "") {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestADirectoryOfTooOldAVersionSaysWhatToDo(t *testing.T) {
	dir := t.TempDir()
	must(t, mkdirForServer(filepath.Join(dir, "pgdata")))
	must(t, os.WriteFile(filepath.Join(dir, "pgdata", "PG_VERSION"), []byte("12\n"), 0o600))
	if _, err := Start(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "needs 13 or later") {
		t.Errorf("got %v", err)
	}
}

func TestDefaultDir(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	for _, c := range []struct {
		dataHome string
		uid      int
		want     string
	}{
		{"", 1000, "/home/ada/.local/share/qpacer"},
		{"relative", 1000, "/home/ada/.local/share/qpacer"},
		{"/data", 1000, "/data/qpacer"},
		{"", 0, "/var/lib/qpacer"},
		{"/data", 0, "/data/qpacer"},
	} {
		t.Setenv("XDG_DATA_HOME", c.dataHome)
		if got, err := defaultDir(c.uid); got != c.want || err != nil {
			t.Errorf("XDG_DATA_HOME=%q, uid %d: got %q, %v; want %q", c.dataHome, c.uid, got, err, c.want)
		}
	}
}
