package rig

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// echoProxy returns a proxy to a server that sends back what it gets.
func echoProxy(t *testing.T) *Proxy {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	proxy, err := NewProxy(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	return proxy
}

func dial(t *testing.T, proxy *Proxy) *net.TCPConn {
	conn, err := net.Dial("tcp", proxy.Address())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

func ping(conn net.Conn, patience time.Duration) error {
	_, err := conn.Write([]byte("ping"))
	err = errors.Join(err, conn.SetReadDeadline(time.Now().Add(patience)))
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, 4))
	}
	return err
}

func TestSilenceHoldsBytesAndTheCloseAndDeliversThemLate(t *testing.T) {
	proxy := echoProxy(t)
	conn := dial(t, proxy)
	if err := ping(conn, time.Minute); err != nil {
		t.Fatal(err)
	}
	proxy.Silence()
	if err := ping(conn, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a silent proxy gave %v, want a timeout", err)
	}
	if err := errors.Join(conn.CloseWrite(), conn.SetReadDeadline(time.Time{})); err != nil {
		t.Fatal(err)
	}
	proxy.Pass()
	if late, err := io.ReadAll(conn); string(late) != "ping" || err != nil {
		t.Fatalf("after the silence: %q, %v", late, err)
	}
	if sent, received := proxy.Bytes(); sent != 8 || received != 8 {
		t.Errorf("counted %d and %d bytes, want 8 each way", sent, received)
	}
}

func TestCutEndsConnectionsUntilPass(t *testing.T) {
	proxy := echoProxy(t)
	conn := dial(t, proxy)
	if err := ping(conn, time.Minute); err != nil {
		t.Fatal(err)
	}
	proxy.Cut()
	if err := ping(conn, time.Minute); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a cut connection gave %v, want a reset", err)
	}
	if fresh, err := net.Dial("tcp", proxy.Address()); err == nil {
		defer fresh.Close()
		if ping(fresh, time.Minute) == nil {
			t.Error("a new connection went through a cut proxy")
		}
	}
	proxy.Pass()
	if err := ping(dial(t, proxy), time.Minute); err != nil {
		t.Errorf("after Pass: %v", err)
	}
}

func TestDelayAppliesEachWay(t *testing.T) {
	const delay = 30 * time.Millisecond
	proxy := echoProxy(t)
	proxy.Delay(delay)
	conn := dial(t, proxy)
	start := time.Now()
	if err := ping(conn, time.Minute); err != nil || time.Since(start) < 2*delay {
		t.Errorf("a round trip took %s (%v), want at least %s", time.Since(start), err, 2*delay)
	}
}
