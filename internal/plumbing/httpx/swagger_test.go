package httpx_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"qpacer/internal/plumbing/httpx"
	"qpacer/internal/plumbing/testtool/browser"
)

const (
	swaggerExample = `{"rate":"5Gbps","labels":{"tenant":"a"},"expires_at":null,"clamp":false,"extra":[1]}`

	// The body has the shape that internal/plumbing/specgen gives it.
	swaggerSpec = `{
  "swagger": "2.0",
  "info": {"title": "tiny", "version": "1"},
  "securityDefinitions": {"BearerAuth": {"type": "apiKey", "in": "header", "name": "Authorization"}},
  "definitions": {"Policy": {"type": "object", "properties": {
    "clamp": {"type": "boolean", "example": true},
    "expires_at": {"type": "string", "x-nullable": true},
    "labels": {"type": "object", "additionalProperties": {"type": "string"}},
    "name": {"type": "string", "example": "not in the example"},
    "rate": {"type": "string", "example": "1Gbps"}}}},
  "paths": {"/policies/{name}": {"put": {
    "security": [{"BearerAuth": []}],
    "parameters": [
      {"name": "name", "in": "path", "required": true, "type": "string", "x-example": "train"},
      {"name": "policy", "in": "body", "required": true,
       "schema": {"allOf": [{"$ref": "#/definitions/Policy"}], "example": ` + swaggerExample + `}}],
    "responses": {"204": {"description": "stored"}}}}}
}`
)

func TestSwaggerUIFiles(t *testing.T) {
	handler := httpx.SwaggerUI([]byte(swaggerSpec))
	for _, c := range []struct {
		path          string
		status        int
		header, value string
	}{
		{"/swagger", http.StatusFound, "Location", "/swagger/index.html"},
		{"/swagger/", http.StatusFound, "Location", "/swagger/index.html"},
		{"/swagger/index.html", http.StatusOK, "Content-Security-Policy", "default-src 'self'"},
		{"/swagger/doc.json", http.StatusOK, "Content-Type", "application/json"},
		{"/swagger/swagger-ui.css", http.StatusOK, "Content-Type", "text/css"},
		{"/swagger/LICENSE", http.StatusOK, "Content-Type", "text/plain"},
		{"/swagger/missing.js", http.StatusNotFound, "X-Content-Type-Options", "nosniff"},
	} {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, c.path, nil))
		if got := answer.Header().Get(c.header); answer.Code != c.status || !strings.HasPrefix(got, c.value) {
			t.Errorf("%s: %d with %s %q, want %d and %q", c.path, answer.Code, c.header, got, c.status, c.value)
		}
	}
}

func TestSwaggerUISendsTheExampleWithABearerToken(t *testing.T) {
	type request struct{ path, authorization, body string }
	received := make(chan request, 1)
	mux := http.NewServeMux()
	mux.Handle("/swagger/", httpx.SwaggerUI([]byte(swaggerSpec)))
	mux.HandleFunc("PUT /policies/{name}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var compact bytes.Buffer
		if err := json.Compact(&compact, body); err != nil {
			t.Errorf("the body %q: %v", body, err)
		}
		received <- request{r.URL.Path, r.Header.Get("Authorization"), compact.String()}
		w.WriteHeader(http.StatusNoContent)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	ctx := browser.New(t)
	for _, typed := range []string{"s3cret", "bearer s3cret "} {
		err := chromedp.Do(ctx,
			chromedp.Navigate(server.URL+"/swagger/"),
			chromedp.Click(chromedp.CSS(".auth-wrapper .authorize")),
			chromedp.SendKeys(chromedp.CSS(".auth-container input"), typed),
			chromedp.Click(chromedp.CSS(".auth-btn-wrapper .authorize")),
			chromedp.Click(chromedp.CSS(".auth-btn-wrapper .btn-done")),
			chromedp.Click(chromedp.CSS(".opblock-summary-control")),
			chromedp.WaitVisible(chromedp.CSS("textarea.body-param__text")),
			chromedp.Click(chromedp.CSS("button.execute")),
			chromedp.WaitVisible(chromedp.CSS(".live-responses-table")),
		)
		if err != nil {
			t.Fatal(err)
		}
		select {
		case got := <-received:
			if want := (request{"/policies/train", "Bearer s3cret", swaggerExample}); got != want {
				t.Errorf("typing %q sent %+v, want %+v", typed, got, want)
			}
		default:
			t.Fatalf("typing %q sent no request", typed)
		}
	}
}
