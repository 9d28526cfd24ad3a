package cli

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/rogpeppe/go-internal/testscript"

	"qpacer/agent/linux/linuxtest"
	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"qpacer": func() { os.Exit(Main()) }})
}

// TestScripts gives each script a demo of its own.
func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	hangUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(hangUp.Close)
	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"hosts": 77}`) }))
	t.Cleanup(secure.Close)
	machine := linuxtest.New(t, inventorytest.BnxtRe())
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			demo, err := testrig.StartDemo(daemon.DemoConfig{})
			if err != nil {
				return err
			}
			env.Defer(demo.Stop)
			env.Setenv("QPACER_SERVER", demo.URL)
			env.Setenv("QPACER_TOKEN", demo.AdminToken)
			env.Setenv("DATABASE", demo.DatabaseURL)
			env.Setenv("HANG_UP", hangUp.URL)
			env.Setenv("SECURE", secure.URL)
			env.Setenv("SYSFS", machine.Sysfs)
			env.Setenv("TOOLS", machine.Bin)
			env.Setenv("EXAMPLES", examples)
			env.Setenv("TESTDATA", filepath.Join(examples, "../internal/inventory/testdata"))
			env.Setenv("HOSTILE", "a\x1b[2J\x1b]0;b\a\u009b\u202e\r\n<c>")
			env.Setenv("GORACE", "atexit_sleep_ms=0") // or each command takes a second to exit
			return os.WriteFile(filepath.Join(env.WorkDir, "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "eventually": eventually, "freeze": freeze, "tooloutput": toolOutput, "awayhost": awayHost,
		},
	})
}

// exits CODE COMMAND... checks a command's exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		code = failed.ExitCode()
		err = nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// eventually PATTERN COMMAND... repeats a command until its output matches, as hosts report in their own time.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	ctx, cancel := context.WithTimeout(context.Background(), await.Patience)
	defer cancel()
	ts.Check(await.Poll(ctx, 200*time.Millisecond, func() error {
		if err := ts.Exec(args[1], args[2:]...); err != nil {
			return err
		}
		if output := ts.ReadFile("stdout"); !pattern.MatchString(output) {
			return fmt.Errorf("no match for %s in:\n%s", args[0], output)
		}
		return nil
	}))
}

// [!] freeze stops the background command, or lets it go on.
func freeze(ts *testscript.TestScript, thaw bool, _ []string) {
	process := ts.BackgroundCmds()[0].Process
	if thaw {
		ts.Check(process.Signal(syscall.SIGCONT))
		return
	}
	ts.Check(process.Signal(syscall.SIGSTOP))
	// A script that fails waits for the command to end, which a frozen one never would.
	rescue := time.AfterFunc(time.Minute, func() { _ = process.Signal(syscall.SIGCONT) })
	ts.Defer(func() { rescue.Stop() })
}

// tooloutput bnxt_re|mlx5 FILE writes what a real host's tools would print.
func toolOutput(ts *testscript.TestScript, _ bool, args []string) {
	device := map[string]inventorytest.Device{"bnxt_re": inventorytest.BnxtRe(), "mlx5": inventorytest.Mlx5()}[args[0]]
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), fmt.Appendln(nil, device.Devinfo()+inventorytest.QPListing(device)), 0o600))
}

// awayhost TENANT connects a host that brings the tenant's last four days with it, at 1 MB a second.
func awayHost(ts *testscript.TestScript, _ bool, args []string) {
	const away = 4 * 24 * time.Hour
	// A new host is believed about such a time only if the database has been out of use for as long.
	db, err := pgx.Connect(context.Background(), ts.Getenv("DATABASE"))
	ts.Check(err)
	_, err = db.Exec(context.Background(), `INSERT INTO history_hours VALUES (0)`)
	ts.Check(errors.Join(err, db.Close(context.Background())))

	report := streamtest.Greeting("away")
	line := stream.Total{Subject: stream.Subject{Tenant: args[0]}, TxBytes: uint64(away.Seconds()) * 1e6, Measured: stream.Stint{Time: away}}
	report.Totals = &stream.Totals{ID: "away", Clock: away, Lines: []stream.Total{line}}
	agent, err := rig.DialAgent(context.Background(), ts.Getenv("QPACER_SERVER"), ts.Getenv("QPACER_TOKEN"), "away", report)
	ts.Check(err)
	ts.Defer(func() { agent.Close() })
}
