// Package web is the dashboard. It is a client of the API and keeps only sign-ins: each page is made of
// calls with the signed-in user's own token, so it can show and do only what that token may.
package web

import (
	"net/http"
	"strings"

	"qpacer/wire"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// maxFormBytes is far above the largest policy that the API takes.
const maxFormBytes = 128 << 10

// Serves reports whether a path is the dashboard's.
func Serves(path string) bool { return path == "/" || strings.HasPrefix(path, "/ui/") }

// New returns the dashboard over the API's routes.
func New(api http.Handler, sessions Sessions) http.Handler {
	const policy = "/ui/policies/{name}"
	const device = "/ui/hosts/{host}/devices/{device}"
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ui/static/", serveStatic)
	for pattern, handle := range map[string]handler{
		"GET /ui/sign-in":   showSignIn,
		"POST /ui/sign-in":  signIn,
		"POST /ui/sign-out": signOut,

		"GET /{$}":                     asOrTenant(wire.Viewer, showFleet),
		"GET /ui/policies":             asOrTenant(wire.Viewer, listPolicies),
		"GET " + policy:                asOrTenant(wire.Viewer, showPolicy),
		"GET /ui/tenants":              asOrTenant(wire.Viewer, listTenants),
		"GET /ui/tenants/{name}":       asOrTenant(wire.Viewer, showTenant),
		"GET /ui/events":               asOrTenant(wire.Viewer, listEvents),
		"GET /ui/devices":              admit(wire.Viewer, listDevices, ownQPsThere),
		"GET " + device:                admit(wire.Viewer, showDevice, ownQPsThere),
		"GET /ui/qps":                  asOrTenant(wire.Viewer, listQPs),
		"GET /ui/labelled":             asOrTenant(wire.Viewer, listLabelled),
		"GET /ui/findings":             as(wire.Viewer, listFindings),
		"GET " + device + "/qps/{qpn}": asOrTenant(wire.Viewer, explainQP),
		"/":                            asOrTenant(wire.Viewer, noPage),

		"GET /ui/cap":                  asOrTenant(wire.Operator, proposeCap),
		"GET " + formPath:              asOrTenant(wire.Operator, submitPolicy),
		"GET " + policy + "/edit":      asOrTenant(wire.Operator, editPolicy),
		"POST " + formPath:             asOrTenant(wire.Operator, submitPolicy),
		"GET " + policy + "/delete":    asOrTenant(wire.Operator, deletePolicy),
		"POST " + policy + "/delete":   asOrTenant(wire.Operator, deletePolicy),
		"GET " + policy + "/rollback":  asOrTenant(wire.Operator, rollBack),
		"POST " + policy + "/rollback": asOrTenant(wire.Operator, rollBack),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			v := &visit{w: w, r: r, ctx: r.Context(), routes: api, sessions: sessions}
			err := v.readForm()
			if err == nil {
				err = handle(v)
			}
			if err != nil {
				v.fail(err)
			}
		})
	}
	return withHeaders(mux)
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// Not no-referrer, under which browsers send "Origin: null" with our own forms.
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func noPage(v *visit) error { return wire.NotFound.Errorf("there is no page %.200q", v.r.URL.Path) }
