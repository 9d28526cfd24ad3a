package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"qpacer/e2e/await"
	"qpacer/internal/plumbing/httpx"
)

// impatient starts a server that gives a slow client little time.
func impatient(t *testing.T, timeouts httpx.Timeouts) *system {
	t.Parallel()
	s := newSystem(t)
	s.stopServer()
	s.timeouts = timeouts
	s.serve()
	return s
}

// begin sends the start of a request, and reads nothing.
func (s *system) begin(line string, headers ...string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	s.must(err)
	s.t.Cleanup(func() { conn.Close() })
	s.must(conn.SetReadDeadline(time.Now().Add(await.Patience / 2)))
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: qpacer\r\n%s\r\n\r\n", line, strings.Join(headers, "\r\n"))
	return conn
}

const asAdmin = "Authorization: Bearer " + adminToken

func TestAClientThatNeverFinishesItsBodyIsDropped(t *testing.T) {
	const timeout = time.Second
	s := impatient(t, httpx.Timeouts{Request: timeout})
	const length = "Content-Length: 9"
	for name, conn := range map[string]net.Conn{
		"no token": s.begin("PUT /v1/policies/p", length), "a token": s.begin("PUT /v1/policies/p", length, asAdmin),
		"no route": s.begin("POST /v1/none", length), "a probe": s.begin("GET /healthz", length), "the sign-in form": s.begin("POST /ui/login", length),
	} {
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("with %s, the connection stays open", name)
		}
	}

	// Neither a wait nor a stream is held to that time.
	ended := s.connectSilentHost("mute")
	started := time.Now()
	s.send("PUT /v1/policies/p?wait=2s", capAll).is(201)
	if took := time.Since(started); took < 2*timeout || len(ended) > 0 {
		t.Errorf("the wait took %s, and %d streams ended", took, len(ended))
	}
}

func TestAClientWithNoTokenIsNotGivenTimeForItsBody(t *testing.T) {
	s := impatient(t, httpx.Timeouts{Request: time.Hour, Stall: time.Second})
	if answer, err := io.ReadAll(s.begin("PUT /v1/policies/p", "Content-Length: 9")); err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 401") {
		t.Errorf("got %.40q (%v), want 401 and the connection closed", answer, err)
	}
}

func TestAClientThatNeverReadsIsDropped(t *testing.T) {
	s := impatient(t, httpx.Timeouts{Stall: time.Second})
	var policies []string
	for i := range 1000 {
		policies = append(policies, fmt.Sprintf(`{"name": "p%d", "qp_selector": "a=b", "rate": "1Gbps", "description": %q}`, i, strings.Repeat("<", 2048)))
	}
	// Escaped, the answer is 12 MB, which is more than sockets hold.
	body := `{"policies": [` + strings.Join(policies, ",") + `]}`
	conn := s.begin("POST /v1/apply?dry_run=true", asAdmin, fmt.Sprint("Content-Length: ", len(body)))
	fmt.Fprint(conn, body)
	s.awaitLog("route=/v1/apply") // the request has ended
	s.must(conn.SetReadDeadline(time.Now().Add(await.Patience)))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	s.must(err)
	defer response.Body.Close()
	if n, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Errorf("all %d bytes arrived, so nothing was dropped", n)
	}
}

// Each answer is 8 MB, which is more than sockets hold.
func TestUnreadScrapesDoNotPileUp(t *testing.T) {
	s := impatient(t, httpx.Timeouts{Stall: time.Hour})
	s.do("POST /v1/apply", applyOf(4000, func(int) string { return `"qp_selector": "a=b"` }))
	var unread []net.Conn
	for range 2 {
		conn := s.begin("GET /metrics", asAdmin)
		_, err := conn.Read(make([]byte, 1))
		s.must(err)
		unread = append(unread, conn)
	}
	s.send("GET /metrics", "").fails(429, "busy")
	s.must(unread[0].Close())
	s.send("HEAD /metrics", "").is(200)
}
