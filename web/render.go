package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"

	"qpacer/wire"
)

//go:embed static templates
var files embed.FS

// page is a template that defines "title" and "content".
type page struct {
	template func() *template.Template
	// section is the navigation's entry that the page belongs to.
	section string
	// live pages refresh themselves.
	live bool
}

var (
	fleetPage    = page{parse("fleet"), "fleet", true}
	policiesPage = page{parse("policies"), "policies", true}
	policyPage   = page{parse("policy"), "policies", true}
	imposedPage  = page{parse("imposed"), "tenants", true}
	tenantsPage  = page{parse("tenants"), "tenants", true}
	tenantPage   = page{parse("tenant"), "tenants", true}
	eventsPage   = page{parse("events"), "events", true}
	devicesPage  = page{parse("devices"), "devices", true}
	devicePage   = page{parse("device"), "devices", true}
	qpsPage      = page{parse("qps"), "qps", true}
	qpPage       = page{parse("qp"), "qps", true}
	findingsPage = page{parse("findings"), "findings", true}
	formPage     = page{parse("form"), "policies", false}
	confirmPage  = page{parse("confirm"), "policies", false}
	signInPage   = page{parse("signin"), "", false}
	errorPage    = page{parse("error"), "", false}
)

// parse reads a page's template, after those that all pages share. It does so on first use, since reading them all
// would be most of the time that any command of the program takes to start.
func parse(name string) func() *template.Template {
	paths := []string{
		"templates/layout.html", "templates/parts.html", "templates/range.html", "templates/history.html",
		"templates/" + name + ".html",
	}
	return sync.OnceValue(func() *template.Template {
		return template.Must(template.New(name).Funcs(formats).ParseFS(files, paths...))
	})
}

// frame is what a page's template gets.
type frame[T any] struct {
	User     wire.Identity
	CanWrite bool
	Section  string
	// Refresh is where a live page gets its content again.
	Refresh string
	// Address, on the answer to a post, is what the browser is to remember in its place.
	Address string
	Page    T
}

// render answers with a whole page, or with only its content where an open page is refreshing itself.
func render[T any](v *visit, p page, status int, content T) error {
	canWrite := v.user.Role.Includes(wire.Operator) || v.user.Role == wire.Tenant
	data := frame[T]{User: v.user, CanWrite: canWrite, Section: p.section, Page: content}
	if p.live && status == http.StatusOK {
		data.Refresh = v.r.URL.RequestURI()
	}
	if v.r.Method == http.MethodPost {
		data.Address = v.address()
	}

	part := "layout"
	if v.isRefresh() {
		part = "content"
	}
	var html bytes.Buffer
	if err := p.template().ExecuteTemplate(&html, part, data); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // fails only if the browser has gone
	return nil
}

// serveStatic has browsers revalidate each file, so that an upgrade never leaves them an old script.
func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := "static/" + strings.TrimPrefix(r.URL.Path, "/ui/static/")
	content, err := files.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
