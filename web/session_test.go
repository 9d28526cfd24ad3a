package web_test

import (
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/plumbing/httpx"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/store"
	"qpacer/web"
	"qpacer/wire"
)

var (
	readPages = []string{
		"/", "/ui/policies", "/ui/policies?show=attention", "/ui/policies/infer-cap", "/ui/policies/storage-cap", "/ui/policies/analytics-budget",
		"/ui/policies?show=removed", "/ui/tenants", "/ui/tenants/train?range=90d", "/ui/tenants/(none)", "/ui/events?from=2030-01-01T00:00:00Z&to=2030-01-02T00:00:00Z",
		"/ui/findings", "/ui/devices", "/ui/hosts/gpu-1/devices/bnxt_re0", "/ui/hosts/cloud-1/devices/efa_0", "/ui/qps", "/ui/hosts/gpu-1/devices/bnxt_re0/qps/20",
	}
	postPages  = []string{"/ui/policy-form", "/ui/policies/infer-cap/delete", "/ui/policies/infer-cap/rollback?to=1"}
	writePages = append([]string{"/ui/cap?by=tenant&value=batch", "/ui/policies/infer-cap/edit"}, postPages...)
)

func TestRoles(t *testing.T) {
	viewer := signedIn(t, demo.URL, newToken(t, "viewer", wire.Viewer))
	operator := signedIn(t, demo.URL, newToken(t, "operator", wire.Operator))
	nobody := stranger(t, demo.URL)
	const writeLink = `href="(/ui/cap|/ui/policy-form|/ui/policies/[^"/]+/(?:edit|delete|rollback))`
	for _, path := range readPages {
		if links := viewer.want(viewer.get(path), http.StatusOK).all(writeLink); len(links) > 0 {
			t.Errorf("%s offers a viewer %v", path, links)
		}
	}
	if len(operator.get("/ui/policies/infer-cap").all(writeLink)) != 2 {
		t.Error("an operator is not offered to edit and delete")
	}
	for _, path := range writePages {
		viewer.want(viewer.get(path), http.StatusForbidden)
		operator.want(operator.get(path), http.StatusOK)
	}
	for _, path := range postPages {
		confirmation := operator.get(path).form()
		viewer.want(viewer.post(path, confirmation), http.StatusForbidden, "needs the role operator")
		nobody.want(nobody.post(path, confirmation), http.StatusUnauthorized, "nothing was changed")
	}
	wantRate(t, "infer-cap", "1Gbps")

	nobody.want(nobody.get("/"), http.StatusOK, `name="token"`)
	for _, path := range slices.Concat(readPages[1:], writePages) {
		if to := nobody.get(path).header.Get("Location"); to != "/ui/sign-in?next="+url.QueryEscape(path) {
			t.Errorf("%s sends a stranger to %q", path, to)
		}
	}
	refused := nobody.post("/ui/sign-in", url.Values{"token": {newToken(t, "agent", wire.Agent)}})
	if nobody.want(refused, http.StatusForbidden, "An agent's token cannot sign in").header.Get("Set-Cookie") != "" {
		t.Error("an agent got a session")
	}
}

func TestOtherPathsStayTheAPIs(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	u.want(u.get("/v1/policies"), http.StatusUnauthorized, `"code":"unauthenticated"`)
	u.want(u.get("/uix"), http.StatusNotFound, `"code":"not_found"`)
	u.want(u.get("/ui/nothing"), http.StatusNotFound, "<h1>Not Found</h1>")
	u.want(u.get("/ui/static/third_party/"), http.StatusNotFound)
}

func TestPostsMustProveTheirOrigin(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	const path = "/ui/policies/infer-cap/delete"
	form := u.get(path).form()
	cookie := u.header.Get("Cookie")
	form.Set("token", adminToken)
	for _, header := range []http.Header{
		{}, {"Sec-Fetch-Site": {"cross-site"}}, {"Sec-Fetch-Site": {"same-site"}}, {"Origin": {"http://elsewhere.example"}}, {"Origin": {"null"}},
	} {
		u.header = header
		u.header.Set("Cookie", cookie)
		for _, path := range []string{path, "/ui/sign-in", "/ui/sign-out"} {
			u.want(u.post(path, form), http.StatusForbidden, "did not come from this dashboard")
		}
	}
	u.get(path + "?" + form.Encode())
	wantRate(t, "infer-cap", "1Gbps")

	// Over plain HTTP, away from localhost, browsers send Origin alone.
	u.header = http.Header{"Origin": {demo.URL}}
	u.want(u.post("/ui/sign-in", form), http.StatusSeeOther)
}

func TestSignInLeadsNowhereElse(t *testing.T) {
	u := stranger(t, demo.URL)
	for next, want := range map[string]string{
		"/ui/qps?policy=a": "/ui/qps?policy=a", "/?by=rack": "/?by=rack", "": "/", "/v1/tokens": "/",
		"//elsewhere.example": "/", "https://elsewhere.example/ui/x": "/", `/\elsewhere.example`: "/", "///elsewhere.example": "/",
		`/ui/../\elsewhere.example`: "/", "/\t/elsewhere.example": "/", "javascript:alert(1)": "/",
	} {
		if got := u.post("/ui/sign-in", url.Values{"token": {" " + adminToken + "\r\n"}, "next": {next}}).header.Get("Location"); got != want {
			t.Errorf("next=%q leads to %q, want %q", next, got, want)
		}
	}
}

func TestASessionWorksAndEndsOnEveryReplica(t *testing.T) {
	database := postgrestest.URL(t)
	first := startServer(t, database).URL
	second := startServer(t, database).URL
	u := signedIn(t, first, adminToken)
	other := signedIn(t, first, adminToken)
	u.base = second
	u.want(u.get("/"), http.StatusOK, "No host has reported a QP yet")

	u.want(u.post("/ui/sign-out", nil), http.StatusSeeOther)
	u.base = first
	u.want(u.get("/"), http.StatusOK, `name="token"`)
	other.want(other.get("/"), http.StatusOK, "No host has reported a QP yet")

	query(t, database, `UPDATE sessions SET expires_at = expires_at - interval '12 hours' RETURNING ''`)
	other.want(other.get("/"), http.StatusOK, `name="token"`)
	signedIn(t, first, adminToken)
	if rows := query(t, database, `SELECT token_name FROM sessions`); len(rows) != 1 {
		t.Errorf("expired sessions stay: %v", rows)
	}
}

func query(t *testing.T, database, sql string) []string {
	t.Helper()
	connection, err := pgx.Connect(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close(t.Context())
	rows, _ := connection.Query(t.Context(), sql)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

func TestNeitherTheCookieNorTheDatabaseHoldsTheToken(t *testing.T) {
	database := postgrestest.URL(t)
	u := signedIn(t, startServer(t, database).URL, adminToken)
	_, id, _ := strings.Cut(u.header.Get("Cookie"), "=")
	row := query(t, database, `SELECT sessions::text FROM sessions`)[0]
	for _, spell := range []func([]byte) string{hex.EncodeToString, base64.RawURLEncoding.EncodeToString, func(b []byte) string { return string(b) }} {
		if token := spell([]byte(adminToken)); strings.Contains(id+row, token) || strings.Contains(row, spell([]byte(id))) {
			t.Errorf("the cookie is %q, and the row %q", id, row)
		}
	}
	u.header.Set("Authorization", "Bearer "+id)
	u.want(u.get("/v1/whoami"), http.StatusUnauthorized)
}

func TestATokenHasOnlySoManySessions(t *testing.T) {
	base := startServer(t, postgrestest.URL(t)).URL
	oldest := signedIn(t, base, adminToken)
	next := signedIn(t, base, adminToken)
	for range store.MaxSessionsPerToken - 1 {
		signedIn(t, base, adminToken)
	}
	oldest.want(oldest.get("/"), http.StatusOK, `name="token"`)
	next.want(next.get("/"), http.StatusOK, "Sign out")
}

func TestAnOutageAtApplyKeepsWhatWasTyped(t *testing.T) {
	database := postgrestest.URL(t)
	u := signedIn(t, startServer(t, database).URL, adminToken)
	form := u.plan(url.Values{"name": {"patient"}, "qp_selector": {"tenant=nobody"}, "rate": {"7Gbps"}})
	query(t, database, `ALTER TABLE sessions RENAME TO away`)
	kept := u.want(u.post(formPath, form), http.StatusServiceUnavailable, "nothing was changed").form()
	if cookie := u.want(u.post("/ui/sign-out", nil), http.StatusServiceUnavailable).header.Get("Set-Cookie"); cookie != "" {
		t.Errorf("a sign-out that failed took the cookie: %q", cookie)
	}
	query(t, database, `ALTER TABLE away RENAME TO sessions`)
	u.want(u.post(formPath, u.plan(kept, "7\u00a0Gbps")), http.StatusSeeOther)
}

func TestWrongTokensAreLimited(t *testing.T) {
	u := stranger(t, startServer(t, postgrestest.URL(t)).URL)
	wrong := url.Values{"token": {"wrong"}}
	u.want(u.post("/ui/sign-in", wrong), http.StatusUnauthorized, "unknown or has been revoked")
	// Enough to pass the limit even where its window turns over meanwhile.
	for range 70 {
		u.post("/ui/sign-in", wrong)
	}
	u.want(u.post("/ui/sign-in", wrong), http.StatusTooManyRequests)
}

func TestARevokedTokenEndsTheSession(t *testing.T) {
	u := signedIn(t, demo.URL, newToken(t, "leaver", wire.Operator))
	if err := api.DeleteToken(t.Context(), "leaver"); err != nil {
		t.Fatal(err)
	}
	u.header.Set("HX-Request", "true")
	if cookie := u.want(u.get("/"), http.StatusUnauthorized, "Your session has ended").header.Get("Set-Cookie"); !strings.Contains(cookie, "Max-Age=0") {
		t.Errorf("the cookie stays: %q", cookie)
	}
}

func TestWhatSigningInPassesOnAndKeeps(t *testing.T) {
	database := postgrestest.URL(t)
	startServer(t, database) // which migrates it
	sessions, err := store.Open(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sessions.Close)
	for _, c := range []struct {
		server, origin string
		secure         bool
	}{{"http://qpacer.example", "", false}, {"https://qpacer.example", "", true}, {"http://qpacer.example", "https://qpacer.example", true}} {
		request := httptest.NewRequest(http.MethodPost, c.server+"/ui/sign-in", strings.NewReader("token=secret"))
		request.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Sec-Fetch-Site": {"same-origin"}, "Origin": {c.origin}}
		recorder := httptest.NewRecorder()
		web.New(httpx.Handler(func(w http.ResponseWriter, r *http.Request) error {
			if r.RemoteAddr != request.RemoteAddr || r.Header.Get("Authorization") != "Bearer secret" {
				t.Errorf("the API got %v from %q", r.Header, r.RemoteAddr)
			}
			return httpx.JSON(w, http.StatusOK, wire.Identity{Name: "someone", Role: wire.Viewer})
		}), sessions).ServeHTTP(recorder, request)
		cookie, err := http.ParseSetCookie(recorder.Header().Get("Set-Cookie"))
		if err != nil || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Secure != c.secure {
			t.Errorf("%+v: got the cookie %v, %v", c, cookie, err)
		}
	}
}
