package pacer_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"qpacer/agent"
	"qpacer/agent/core"
	"qpacer/agent/linux"
	"qpacer/agent/linux/owner"
	"qpacer/agent/linux/pacer"
	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/internal/plumbing/testtool"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

func TestMain(m *testing.M) {
	if socket := os.Getenv(idlerVariable); socket != "" {
		idle(socket)
	}
	os.Exit(postgrestest.Main(m))
}

const (
	token    = testrig.AdminToken
	device   = "null0"
	patience = await.Patience
	mebibyte = 1 << 20
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, holds func() error) {
	t.Helper()
	await.Until(t, holds)
}

// card stands in for the kernel. Its QPs are files in dir, named by number and holding "PID STATE PEER", which
// libqpacer/test/app.c keeps up to date.
type card struct {
	dir string

	mu          sync.Mutex
	description rdma.Device
	// limits are those that were set from outside, and sequenced the packets by the QPs' sequence numbers.
	limits    map[uint32]uint32
	sequenced map[uint32]uint64
	// stall, unless nil, holds up the next Find.
	stall chan struct{}
	// listed, unless nil, is called once, after the next listing has been read.
	listed func()
	// failing has the QPs whose query fails.
	failing map[uint32]error
}

func (c *card) Owner(pid uint32) (owner.Owner, error) {
	found, err := owner.Reader{}.Read(int(pid))
	found.Labels = rdma.Labels{"tenant": "alice"}
	return found, err
}

func (c *card) Counters(context.Context, rdma.CounterNames) (rdma.Reading, int64) {
	return rdma.Reading{}, 0
}
func (c *card) Bytes(into []rdma.QPBytes) []rdma.QPBytes { return into }
func (c *card) ReadBack(core.Key) core.ReadBack          { return core.ReadBack{} }
func (c *card) Reach(rdma.Owner) agent.Setter            { return c }
func (c *card) Ended() []core.Ended                      { return nil }
func (c *card) Evidence() *core.Evidence                 { return nil }
func (c *card) Close()                                   {}
func (c *card) BirthWith(_, peer uint32) uint64          { return uint64(peer) }

func (c *card) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (c *card) Describe() (d rdma.Device) {
	c.locked(func() { d = c.description })
	return d
}

func (c *card) Set(_ context.Context, qp core.Key, order *core.Order) error {
	c.locked(func() { c.limits[qp.QPN] = order.Limit.RateKbps })
	return nil
}

func (c *card) Packets(qp core.Key) (sent uint64, known bool) {
	c.locked(func() { sent = c.sequenced[qp.QPN] })
	return sent, true
}

func (c *card) Find(qpn uint32) (core.QP, error) {
	var stall chan struct{}
	c.locked(func() {
		stall = c.stall
		c.stall = nil
	})
	if stall != nil {
		<-stall
	}
	return c.read(qpn)
}

func (c *card) read(qpn uint32) (qp core.QP, err error) {
	if c.Describe().QPsUnlisted {
		return qp, core.ErrGone
	}
	text, _ := os.ReadFile(filepath.Join(c.dir, fmt.Sprint(qpn)))
	var state int
	if _, err := fmt.Sscan(string(text), &qp.PID, &state, &qp.Birth); err != nil {
		return qp, core.ErrGone
	}
	if err := syscall.Kill(int(qp.PID), 0); err != nil { // signal 0 only asks whether the process is there
		return qp, core.ErrGone
	}
	c.locked(func() { err = c.failing[qpn] })
	if err != nil {
		return core.QP{}, err
	}
	qp.QPN = qpn
	qp.Type = rdma.RC
	qp.State = rdma.QPStates[state]
	qp.Labels = "tenant=alice"
	return qp, nil
}

func (c *card) QPs(_ context.Context, into []core.QP) ([]core.QP, error) {
	files, err := os.ReadDir(c.dir)
	for _, file := range files {
		qpn, _ := strconv.Atoi(file.Name())
		if qp, err := c.read(uint32(qpn)); err == nil {
			into = append(into, qp)
		} else if !errors.Is(err, core.ErrGone) {
			class := rdma.Class{Type: rdma.UnknownType, Unreachable: string(linux.Unanswered)}
			into = append(into, core.QP{QP: rdma.QP{QPN: uint32(qpn), Class: class}})
		}
	}
	var listed func()
	c.locked(func() {
		listed = c.listed
		c.listed = nil
	})
	if listed != nil {
		listed()
	}
	return into, err
}

// machine is a server, and one host with one card.
type machine struct {
	*client.Client
	t                     *testing.T
	card                  *card
	url, socket, stateDir string
	server                *pacer.Server
	stopAgent             func()
}

var (
	noPacing = rdma.RateLimit{}
	rcPacing = rdma.RateLimit{Supported: true, MinKbps: 1, MaxKbps: 100_000_000, QPTypes: []rdma.QPType{rdma.RC}}
)

// shortFolder is for a socket, as the path of a test's own folder is too long for one.
func shortFolder(t *testing.T) string {
	dir, err := os.MkdirTemp("", "qpacer-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	return dir
}

func newMachine(t *testing.T, pacing rdma.RateLimit) *machine {
	t.Parallel()
	server := testrig.Server(t, daemon.ServerConfig{})
	dir := shortFolder(t)
	m := &machine{
		Client: testrig.Client(server), t: t, url: server.URL, socket: filepath.Join(dir, "run", "agent.sock"), stateDir: t.TempDir(),
		card: &card{
			dir: t.TempDir(), limits: map[uint32]uint32{}, sequenced: map[uint32]uint64{},
			description: rdma.Device{Name: device, Driver: "null", Capabilities: rdma.Capabilities{RateLimit: &pacing}},
		},
	}
	m.startAgent()
	return m
}

func (m *machine) startAgent() {
	m.t.Helper()
	log := slog.New(slog.NewTextHandler(m.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	server, err := pacer.Listen(m.socket, log)
	check(m.t, err)
	devices := func(context.Context) []agent.Device { return server.Wrap([]pacer.Device{m.card}) }
	devices(m.t.Context())
	server.Start(m.t.Context())
	a, err := agent.New(agent.Config{
		Host: "h", Source: rdma.Managed, Devices: devices, StateDir: m.stateDir, Servers: []string{m.url}, Token: token,
		ReportInterval: 200 * time.Millisecond, Log: log,
	})
	check(m.t, err)
	server.Attach(a)
	m.server = server
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { a.Run(ctx) })
	m.stopAgent = sync.OnceFunc(func() { cancel(); running.Wait(); server.Close() })
	m.t.Cleanup(m.stopAgent)
	eventually(m.t, func() error {
		d, err := m.Device(ctx, "h", device)
		if err == nil && !d.Connected {
			err = errors.New("the host is not connected")
		}
		return err
	})
}

// put stores a policy for all of alice's QPs, and waits for the host to have it.
func (m *machine) put(spec policy.Spec) {
	m.t.Helper()
	spec.Name = "p"
	spec.QPSelector = "tenant=alice"
	_, err := m.PutPolicy(m.t.Context(), wire.Policy{Spec: spec}, client.Options{Wait: patience})
	check(m.t, err)
}

// await waits until a QP is as a test wants it.
func (m *machine) await(qpn uint32, want func(wire.QP) bool) {
	m.t.Helper()
	eventually(m.t, func() error {
		qp, err := m.QP(m.t.Context(), "h", device, qpn)
		if err == nil && (qp.Stale || !want(qp)) {
			err = fmt.Errorf("the QP is %+v", qp)
		}
		return err
	})
}

func enforced(mechanism policy.Mechanism, kbps rdma.Kbps) func(wire.QP) bool {
	return func(qp wire.QP) bool {
		return qp.Shaper.Status == policy.Enforced && qp.Shaper.Mechanism == mechanism && qp.Shaper.AppliedKbps == kbps
	}
}

func because(reason policy.Reason) func(wire.QP) bool {
	return func(qp wire.QP) bool { return qp.Shaper.Reason == reason }
}

// build returns the folder of the library and of the program that the tests load it into.
var build = sync.OnceValues(func() (string, error) {
	sources, _ := filepath.Glob("../../../libqpacer/*.[ch]")
	for _, source := range sources {
		_, _ = os.Stat(source) // so that go test runs again when one changes
	}
	if output, err := exec.Command("make", "-s", "-C", "../../../libqpacer", "app").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return filepath.Abs("../../../bin/pacer/plain")
})

// app is a process with the real library in it, and one QP at a time on the null provider.
type app struct {
	*exec.Cmd
	t   *testing.T
	in  io.Writer
	out *bufio.Scanner
	qpn uint32
}

// The states' numbers in the verbs.
const stateReset, stateInit, stateRTR, stateRTS, stateErr = 0, 1, 2, 3, 6

func (m *machine) run(labels rdma.Labels, launcher ...string) *app {
	t := m.t
	t.Helper()
	testtool.RequireHeader(t, "infiniband/verbs.h")
	dir, err := build()
	check(t, err)
	launch := pacer.Launch{Library: filepath.Join(dir, "libqpacer.so"), Socket: m.socket, Labels: labels}
	variables, err := launch.Variables(func(string) string { return "" })
	check(t, err)
	command := append(launcher, filepath.Join(dir, "app"), m.card.dir)
	a := &app{Cmd: exec.Command(command[0], command[1:]...), t: t}
	for name, value := range variables {
		a.Env = append(a.Env, name+"="+value)
	}
	a.Stderr = t.Output()
	a.in, err = a.StdinPipe()
	check(t, err)
	out, err := a.StdoutPipe()
	check(t, err)
	a.out = bufio.NewScanner(out)
	check(t, a.Start())
	t.Cleanup(a.kill)
	return a
}

func (a *app) kill() {
	_ = a.Process.Kill() // it may have been already
	_ = a.Wait()
}

func (a *app) do(command string, number int) int {
	a.t.Helper()
	fmt.Fprintln(a.in, command, number)
	if !a.out.Scan() {
		a.t.Fatalf("%s: the program has ended", command)
	}
	answer, err := strconv.Atoi(strings.TrimSpace(a.out.Text()))
	check(a.t, err)
	return answer
}

// connect makes a QP and takes it to RTS. It returns the rate that came with a transition.
func (a *app) connect(takesRate bool) (kbps int) {
	a.t.Helper()
	a.qpn = uint32(a.do("create", map[bool]int{true: 1}[takesRate]))
	return a.start()
}

func (a *app) start() (kbps int) {
	a.t.Helper()
	a.do("move", stateInit)
	a.do("move", stateRTR)
	return a.do("move", stateRTS)
}

// isHeld posts two large messages, and reports whether the second has to wait.
func (a *app) isHeld() bool {
	a.t.Helper()
	before := a.do("posted", 0)
	a.do("write", mebibyte)
	return a.do("write", mebibyte) < before+2
}

func (a *app) awaitPosted(count int) {
	a.t.Helper()
	eventually(a.t, func() error {
		if posted := a.do("posted", 0); posted != count {
			return fmt.Errorf("%d writes have reached the device, want %d", posted, count)
		}
		return nil
	})
}
