package pacer_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"qpacer/agent/linux/pacer"
	"qpacer/policy"
	"qpacer/wire"
)

// These tests speak the protocol themselves, and get it wrong.

const memoryBytes = (65536 + 1024) * 64

func hello(labels string) []byte {
	return append(binary.NativeEndian.AppendUint32(nil, 0x71700002), labels...)
}

func report(slot, birth, qpn uint32, state uint16, question uint32) []byte {
	message := make([]byte, 128)
	binary.NativeEndian.PutUint32(message, slot)
	binary.NativeEndian.PutUint32(message[4:], birth)
	binary.NativeEndian.PutUint32(message[8:], qpn)
	binary.NativeEndian.PutUint16(message[12:], state)
	binary.NativeEndian.PutUint32(message[32:], question)
	binary.NativeEndian.PutUint32(message[36:], uint32(state))
	copy(message[56:], device)
	return message
}

func newMemory(t *testing.T, size int64, seals int) int {
	fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	check(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	check(t, unix.Ftruncate(fd, size))
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	check(t, err)
	return fd
}

type caller struct {
	*net.UnixConn
	t *testing.T
}

func (m *machine) dial() caller {
	m.t.Helper()
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: m.socket})
	check(m.t, err)
	m.t.Cleanup(func() { conn.Close() })
	check(m.t, conn.SetDeadline(time.Now().Add(patience)))
	return caller{conn, m.t}
}

func (c caller) send(message []byte, files ...int) {
	c.t.Helper()
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	_, _, err := c.WriteMsgUnix(message, rights, nil)
	check(c.t, err)
}

// ask returns once the agent has dealt with all that was sent.
func (c caller) ask() {
	c.t.Helper()
	c.send(report(9, 0, 0, stateReset, 1))
	_, err := c.Read(make([]byte, 12))
	check(c.t, err)
}

func (c caller) awaitHangUp(what string) {
	c.t.Helper()
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		c.t.Errorf("%s: the connection was not closed: %v", what, err)
	}
	c.Close()
}

// serves checks that a well-behaved process still gets its limit at birth.
func (m *machine) serves() *app {
	m.t.Helper()
	a := m.run(nil)
	a.connect(false)
	if !a.isHeld() {
		m.t.Fatal("a QP was born with no limit")
	}
	return a
}

func TestRubbishEndsOnlyItsOwnConnection(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	a := m.serves()
	good := newMemory(t, memoryBytes, unix.F_SEAL_SHRINK)
	file, err := os.Create(filepath.Join(t.TempDir(), "memory"))
	check(t, err)
	defer file.Close()
	check(t, file.Truncate(memoryBytes))

	for what, first := range map[string]struct {
		message []byte
		files   []int
	}{
		"text":                   {[]byte("GET / HTTP/1.1\r\n\r\n"), nil},
		"another version":        {[]byte{1, 0, 0x70, 0x71}, []int{good}},
		"one byte":               {[]byte{1}, []int{good}},
		"too much":               {hello(strings.Repeat("a", 100_000)), []int{good}},
		"no memory":              {hello(""), nil},
		"many files":             {hello(""), []int{good, good, good, good}},
		"memory that can shrink": {hello(""), []int{newMemory(t, memoryBytes, 0)}},
		"too little memory":      {hello(""), []int{newMemory(t, 4096, unix.F_SEAL_SHRINK)}},
		"read-only memory":       {hello(""), []int{newMemory(t, memoryBytes, unix.F_SEAL_SHRINK|unix.F_SEAL_WRITE)}},
		"a file":                 {hello(""), []int{int(file.Fd())}},
	} {
		c := m.dial()
		c.send(first.message, first.files...)
		c.awaitHangUp(what)
	}
	for what, message := range map[string][]byte{
		"short": report(0, 1, 5, stateRTS, 0)[:127], "long": append(report(0, 1, 5, stateRTS, 0), 0),
		"no such slot": report(65536, 1, 5, stateRTS, 0), "no such state": report(0, 1, 5, 7, 0),
	} {
		c := m.dial()
		c.send(hello(""), good)
		c.send(message)
		c.awaitHangUp(what)
	}
	m.await(a.qpn, enforced(policy.Software, 1))
	m.serves()
}

// ownQP gives the test's process a QP, and returns the memory in whose first slot it is.
func (m *machine) ownQP(qpn uint32) (fd int, memory []byte) {
	check(m.t, os.WriteFile(filepath.Join(m.card.dir, fmt.Sprint(qpn)), fmt.Append(nil, os.Getpid(), stateRTS, 0), 0o600))
	fd = newMemory(m.t, memoryBytes, unix.F_SEAL_SHRINK)
	memory, err := unix.Mmap(fd, 0, memoryBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(m.t, err)
	m.t.Cleanup(func() { check(m.t, unix.Munmap(memory)) })
	binary.NativeEndian.PutUint64(memory, 1)
	return fd, memory
}

func TestAProcessCannotClaimAnothersQPOrChooseItsTenant(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	a := m.serves()
	fd, memory := m.ownQP(5)
	binary.NativeEndian.PutUint64(memory[64:], 1)
	c := m.dial()
	c.send(hello("tenant=bob,job=x"), fd)
	c.send(report(0, 1, 5, stateRTS, 0))
	c.send(report(1, 1, a.qpn, stateRTS, 0))
	c.send(report(1, 1, a.qpn, stateErr, 0))
	c.send(report(1, 0, 0, stateReset, 0))
	c.ask()

	m.put(policy.Spec{Rate: "2kbps"})
	m.await(5, func(qp wire.QP) bool { return qp.Labels == "tenant=alice" && enforced(policy.Software, 2)(qp) })
	m.await(a.qpn, enforced(policy.Software, 2))
	if limit := binary.NativeEndian.Uint64(memory[64+32:]); limit != 0 || a.do("posted", 0) != 1 {
		t.Errorf("the other's limit went to the claimant (%d kbps), or was lifted", limit)
	}
}

func TestSpoiltMemoryCostsOnlyItsOwnQP(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	a := m.serves()
	fd, memory := m.ownQP(5)
	c := m.dial()
	c.send(hello(""), fd)
	c.send(report(0, 1, 5, stateRTS, 0))
	m.await(5, enforced(policy.Software, 1))

	noise := rand.NewChaCha8([32]byte{})
	m.await(5, func(qp wire.QP) bool {
		_, _ = noise.Read(memory[8:4096]) // all but the QP's birth
		return qp.Shaper.Reason == policy.NotShaping
	})
	if err := unix.Ftruncate(fd, 0); !errors.Is(err, syscall.EPERM) {
		t.Fatalf("shrinking the memory gave %v", err)
	}
	check(t, unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, memoryBytes))
	m.await(5, func(qp wire.QP) bool { return !qp.Pacer && qp.Shaper.Status == policy.Unsupported })
	m.await(a.qpn, enforced(policy.Software, 1))
}

func TestWellFormedNonsenseIsSurvived(t *testing.T) {
	m := newMachine(t, rcPacing)
	m.put(policy.Spec{Rate: "5Gbps", Overwrite: true})
	fd, _ := m.ownQP(5)
	c := m.dial()
	c.send(hello(""), fd)
	go io.Copy(io.Discard, c) //nolint:errcheck // it ends with the connection
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		message := report(random.Uint32N(2), random.Uint32N(3), 5+random.Uint32N(2), uint16(random.UintN(7)), random.Uint32N(2))
		for _, at := range []int{14, 16, 20, 30, 40, 44, 54} { // unseen, the rates, the peer and the counts
			message[at] = byte(random.UintN(3))
		}
		message[36] = byte(random.UintN(7))
		c.send(message)
	}
	a := m.run(nil)
	a.connect(true)
	m.await(a.qpn, enforced(policy.Hardware, 5_000_000))
}

const idlerVariable = "QPACER_TEST_IDLE_AT"

// idle is a process that opens many connections, says how many the agent has closed, and then keeps the rest.
func idle(socket string) {
	var conns []net.Conn
	for len(conns) < 200 {
		if conn, err := net.Dial("unixpacket", socket); err == nil {
			conns = append(conns, conn)
		}
	}
	for _, conn := range conns[4:] {
		_, _ = conn.Read(make([]byte, 1))
	}
	fmt.Println("refused")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func TestManyConnectionsKeepNobodyElseOut(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	first := m.serves()
	m.server.SetMaxClients(8)
	for range 3 {
		idler := exec.CommandContext(t.Context(), os.Args[0])
		idler.Env = []string{idlerVariable + "=" + m.socket}
		_, err := idler.StdinPipe()
		check(t, err)
		out, err := idler.StdoutPipe()
		check(t, err)
		check(t, idler.Start())
		t.Cleanup(func() { _ = idler.Wait() }) // the context kills it
		_, err = out.Read(make([]byte, 16))
		check(t, err)
	}
	if peers := m.server.Clients(); peers > 8 {
		t.Errorf("the agent keeps %d connections", peers)
	}
	second := m.serves()
	m.await(first.qpn, enforced(policy.Software, 1))

	first.kill()
	second.kill()
	eventually(t, func() error {
		if peers := m.server.Clients(); peers > 0 {
			return fmt.Errorf("the agent keeps %d silent or ended connections", peers)
		}
		return nil
	})
}

func TestTheSocketIsTakenOverOnlyFromADeadAgent(t *testing.T) {
	m := newMachine(t, noPacing)
	listen := func() error {
		server, err := pacer.Listen(m.socket, slog.New(slog.DiscardHandler))
		if err == nil {
			server.Close()
		}
		return err
	}
	if err := listen(); err == nil || !strings.Contains(err.Error(), "another agent") {
		t.Errorf("beside a live agent: %v", err)
	}
	if info, err := os.Stat(m.socket); err != nil || info.Mode().Perm() != 0o666 {
		t.Errorf("not every user can connect: %v, %v", info, err)
	}
	m.stopAgent()
	dead, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: m.socket})
	check(t, err)
	dead.SetUnlinkOnClose(false)
	check(t, dead.Close())
	eventually(t, listen) // another test's child may have the socket between its fork and its exec

	check(t, os.WriteFile(m.socket, []byte("notes"), 0o600))
	if text, _ := os.ReadFile(m.socket); listen() == nil || string(text) != "notes" {
		t.Error("a file that is no socket was replaced")
	}
}
