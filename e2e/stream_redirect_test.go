package e2e

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
)

// Following one would hand the agent's token, and the say over its limits, to a server that nobody named.
func TestAnAgentRefusesARedirect(t *testing.T) {
	s := start(t, "")
	proxy := httptest.NewServer(http.RedirectHandler(s.url+"/v1/hosts/h/stream", http.StatusMovedPermanently))
	t.Cleanup(proxy.Close)
	s.startHosts(oneDevice("model: efa"), daemon.Uplink{Servers: []string{proxy.URL}, Log: s.logger()})
	await.Until(s.t, func() error {
		s.send("GET /v1/hosts/h", "").is(404)
		if !strings.Contains(s.log.String(), "redirects to "+s.url) {
			return errors.New("the agent has not named the location")
		}
		return nil
	})
}
