package simapi_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
)

const token = "test-token"

// bench is a simulator on a manual clock, served on loopback. Its agents' server refuses them.
type bench struct {
	t      testing.TB
	sim    *simapi.Simulator
	server *httptest.Server
	now    atomic.Int64
	// dials gets a value for each of the agents' attempts to connect, while it has room.
	dials chan struct{}
}

func newBench(t testing.TB, fleet simapi.Fleet) *bench {
	t.Helper()
	b := &bench{t: t, dials: make(chan struct{}, 1)}
	control := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		select {
		case b.dials <- struct{}{}:
		default:
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(control.Close)
	var err error
	b.sim, err = simapi.New(fleet, simapi.Config{
		Servers: []string{control.URL}, Token: token, Log: slog.New(slog.DiscardHandler),
		Clock: func() time.Duration { return time.Duration(b.now.Load()) },
	})
	if err != nil {
		t.Fatal(err)
	}
	b.server = httptest.NewServer(b.sim.Handler())
	t.Cleanup(b.server.Close)
	return b
}

func parse(t testing.TB, file string) simapi.Fleet {
	t.Helper()
	fleet, err := simapi.ParseFleet([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	return fleet
}

func (b *bench) pass(d time.Duration) { b.now.Add(int64(d)) }

// send makes a request such as "GET gpu-1/bnxt_re0/qps", which is short for that device's route.
func (b *bench) send(route, body string) (int, string) {
	b.t.Helper()
	return b.sendAs("Bearer "+token, route, body)
}

func (b *bench) sendAs(authorization, route, body string) (int, string) {
	b.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/sim/v1/hosts/" + strings.Replace(path, "/", "/devices/", 1)
	}
	request, err := http.NewRequest(method, b.server.URL+path, strings.NewReader(body))
	if err != nil {
		b.t.Fatal(err)
	}
	request.Header.Set("Authorization", authorization)
	response, err := b.server.Client().Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		b.t.Fatal(err)
	}
	return response.StatusCode, string(answer)
}

// must makes a request that has to succeed.
func (b *bench) must(route, body string) string {
	b.t.Helper()
	status, answer := b.send(route, body)
	if status >= http.StatusMultipleChoices {
		b.t.Fatalf("%s %s: %d %s", route, body, status, answer)
	}
	return answer
}

func call[T any](b *bench, route, body string) T {
	b.t.Helper()
	var value T
	if err := json.Unmarshal([]byte(b.must(route, body)), &value); err != nil {
		b.t.Fatalf("%s: %v", route, err)
	}
	return value
}

func (b *bench) qp(path string) devicesim.QP {
	b.t.Helper()
	return call[devicesim.QP](b, "GET "+path, "")
}
