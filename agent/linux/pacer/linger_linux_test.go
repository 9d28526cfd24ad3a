package pacer_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"qpacer/agent/linux/pacer"
)

// lingeringSocket returns a socket whose last close waits for an hour, or until the test ends.
func lingeringSocket(t *testing.T) int {
	t.Helper()
	deaf, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	t.Cleanup(func() { deaf.Close() })

	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 4096))
	check(t, unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: deaf.Addr().(*net.TCPAddr).Port}))
	check(t, unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1, Linger: 3600}))
	for {
		// Until the listener's buffer is full, the socket's drains again.
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 100)
		if ready == 0 {
			return fd
		}
		if err := unix.Sendto(fd, make([]byte, 64<<10), unix.MSG_DONTWAIT, nil); !errors.Is(err, unix.EAGAIN) {
			check(t, err)
		}
	}
}

// threadsInCalls counts the goroutines of the agent's side that are in a system call, and so have a thread each.
func threadsInCalls() (count int) {
	stacks := make([]byte, 8<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	for stack := range strings.SplitSeq(string(stacks), "\n\n") {
		header, _, _ := strings.Cut(stack, "\n")
		if strings.Contains(header, "[syscall") && strings.Contains(stack, "qpacer/agent/linux/pacer.") {
			count++
		}
	}
	return count
}

func TestFilesWhoseCloseBlocksHoldUpNothing(t *testing.T) {
	for name, c := range map[string]struct {
		connections int
		send        func(c caller, memory, lingering int)
	}{
		"in place of the memory": {1, func(c caller, _, lingering int) { c.send(hello(""), lingering) }},
		"after the memory":       {1, func(c caller, memory, lingering int) { c.send(hello(""), memory, memory, memory, lingering) }},
		"with a report": {1, func(c caller, memory, lingering int) {
			c.send(hello(""), memory)
			c.send(report(0, 0, 0, stateReset, 0), lingering)
		}},
		"behind rubbish": {1, func(c caller, _, lingering int) {
			c.send([]byte("rubbish"))
			c.send([]byte("more"), lingering)
		}},
		"on more connections than a process may have": {8, func(c caller, _, lingering int) { c.send(hello(""), lingering) }},
	} {
		t.Run(name, func(t *testing.T) {
			m := &machine{t: t, socket: filepath.Join(shortFolder(t), "agent.sock")}
			server, err := pacer.Listen(m.socket, slog.New(slog.DiscardHandler))
			check(t, err)
			t.Cleanup(server.Close)

			// All is sent before the server starts, so that the last close falls to it.
			memory := newMemory(t, memoryBytes, unix.F_SEAL_SHRINK)
			for range c.connections {
				lingering := lingeringSocket(t)
				c.send(m.dial(), memory, lingering)
				check(t, unix.Close(lingering))
			}
			server.Start(t.Context())

			eventually(t, func() error {
				peers := server.Clients()
				threads := threadsInCalls()
				if peers > 0 || threads > 0 {
					return fmt.Errorf("the agent keeps %d connections, and %d threads are blocked", peers, threads)
				}
				return nil
			})
			next := m.dial()
			next.send(hello(""), memory)
			next.ask()
		})
	}
}
