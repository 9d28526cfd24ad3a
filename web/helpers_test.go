package web_test

import (
	"context"
	"html"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/policy"
	"qpacer/wire"
)

const adminToken = testrig.AdminToken

// The tests share a demo, and each keeps to policies and tokens of its own.
var (
	demo *daemon.Demo
	api  *client.Client
)

func TestMain(m *testing.M) {
	var err error
	demo, err = testrig.StartDemo(daemon.DemoConfig{AdminToken: adminToken})
	if err != nil {
		log.Fatal(err)
	}
	api = testrig.Client(demo.Server)
	code := postgrestest.Main(m)
	demo.Stop()
	os.Exit(code)
}

// startServer starts a replica with no fleet.
func startServer(t *testing.T, databaseURL string) *daemon.Server {
	t.Helper()
	return testrig.Server(t, daemon.ServerConfig{DatabaseURL: databaseURL})
}

// user sends what a browser on the dashboard's own pages would, and follows no redirect.
type user struct {
	t      *testing.T
	base   string
	header http.Header
}

type answer struct {
	status int
	header http.Header
	body   string
}

func stranger(t *testing.T, base string) user {
	return user{t, base, http.Header{"Sec-Fetch-Site": {"same-origin"}}}
}

func signedIn(t *testing.T, base, token string) user {
	t.Helper()
	u := stranger(t, base)
	got := u.post("/ui/sign-in", url.Values{"token": {token}})
	u.want(got, http.StatusSeeOther)
	cookie, _, _ := strings.Cut(got.header.Get("Set-Cookie"), ";")
	u.header.Set("Cookie", cookie)
	return u
}

func newToken(t *testing.T, name string, role wire.Role) string {
	t.Helper()
	identity := wire.Identity{Name: name, Role: role}
	if role == wire.Agent {
		identity.Hosts = "gpu-*"
	}
	token, err := api.CreateToken(t.Context(), identity)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = api.DeleteToken(context.Background(), name) })
	return token.Token
}

func (u user) get(path string) answer { u.t.Helper(); return u.send(http.MethodGet, path, nil) }

func (u user) post(path string, form url.Values) answer {
	u.t.Helper()
	return u.send(http.MethodPost, path, form)
}

func (u user) send(method, path string, form url.Values) answer {
	u.t.Helper()
	request, err := http.NewRequestWithContext(u.t.Context(), method, u.base+path, strings.NewReader(form.Encode()))
	if err != nil {
		u.t.Fatal(err)
	}
	request.Header = u.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		u.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		u.t.Fatal(err)
	}
	return answer{response.StatusCode, response.Header, string(body)}
}

// want ends the test unless the answer has a status and shows some texts.
func (u user) want(got answer, status int, texts ...string) answer {
	u.t.Helper()
	if got.status != status {
		u.t.Fatalf("got %d, want %d:\n%s", got.status, status, got.body)
	}
	for _, text := range texts {
		if !strings.Contains(html.UnescapeString(got.body), text) {
			u.t.Fatalf("no %q in:\n%s", text, got.body)
		}
	}
	return got
}

// all returns what a pattern's group matches, each time.
func (a answer) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(a.body, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// link returns where the page's first link of some relation leads, without the place that it scrolls to.
func (a answer) link(rel string) string {
	return append(a.all(`rel="`+rel+`" href="([^"#]*)`), "")[0]
}

var (
	tags       = regexp.MustCompile(`(?s)<textarea.*?</textarea>|<[^>]*>`)
	apiWording = regexp.MustCompile(`/v1/|<nil>|\bnull\b|\bttl\b|_selector|_bytes|match_all|allow_partial|expires_at|If-(None-)?Match|values\[|regex|=true`)
)

func (a answer) wantNoAPIWording(t *testing.T) {
	t.Helper()
	text := html.UnescapeString(tags.ReplaceAllString(a.body, " "))
	if at := apiWording.FindStringIndex(text); at != nil {
		t.Errorf("the page says %q", text[max(0, at[0]-80):min(len(text), at[1]+80)])
	}
}

var control = regexp.MustCompile(`<(?:input|button)[^>]* name="(\w+)" value="([^"]*)"[^>]*>`)

// form returns what pressing the page's last button would send, but for its text area and its list.
func (a answer) form() url.Values {
	form := url.Values{}
	for _, match := range control.FindAllStringSubmatch(a.body, -1) {
		if !strings.Contains(match[0], "checkbox") || strings.Contains(match[0], " checked") {
			form.Set(match[1], html.UnescapeString(match[2]))
		}
	}
	return form
}

func put(t *testing.T, spec policy.Spec, ttl string) wire.Policy {
	t.Helper()
	stored, err := api.PutPolicy(t.Context(), wire.Policy{Spec: spec, TTL: ttl}, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	removeAfter(t, spec.Name)
	return stored
}

func removeAfter(t *testing.T, name string) {
	t.Cleanup(func() { _, _ = api.DeletePolicy(context.Background(), name, client.Options{}) })
}

// wantRate checks what is stored. "" stands for no such policy.
func wantRate(t *testing.T, name, rate string) wire.Policy {
	t.Helper()
	p, err := api.Policy(t.Context(), name, 0)
	if err != nil && !client.Is(err, wire.NotFound) || p.Rate != rate {
		t.Fatalf("policy %s has the rate %q (%v), want %q", name, p.Rate, err, rate)
	}
	return p
}
