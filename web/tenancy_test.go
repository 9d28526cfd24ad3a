package web_test

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"qpacer/wire"
)

func TestATenantCapsItselfAndFindsNoOtherOnAnyPage(t *testing.T) {
	token, err := api.CreateToken(t.Context(), wire.Identity{Name: "own-pages", Role: wire.Tenant, Tenant: "infer"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = api.DeleteToken(context.Background(), token.Name) })
	removeAfter(t, "infer:mine")
	u := signedIn(t, demo.URL, token.Token)

	planned := u.want(u.get("/ui/policy-form?"+url.Values{"name": {"mine"}, "rate": {"200Mbps"}, "match_all": {"true"}}.Encode()), http.StatusOK, "Apply this plan")
	if to := u.want(u.post("/ui/policy-form", planned.form()), http.StatusSeeOther).header.Get("Location"); to != "/ui/policies/infer:mine" {
		t.Errorf("it is led to %s", to)
	}
	wantRate(t, "infer:mine", "200Mbps")

	// The other tenants of the demo. Hints in the forms give some of these names as examples.
	others := regexp.MustCompile(`\b(batch|analytics|backup|legacy|storage|video|train)\b`)
	hints := regexp.MustCompile(`placeholder="[^"]*"|[Ss]uch as [^.]*\.`)
	kind := regexp.MustCompile(`\d+|\?range=.*`)
	var seen []string
	for links := []string{"/"}; len(links) > 0; links = links[1:] {
		link := links[0]
		if key := kind.ReplaceAllString(link, ""); !slices.Contains(seen, key) {
			seen = append(seen, key)
			page := u.get(link)
			if page.status == http.StatusSeeOther {
				links = append(links, page.header.Get("Location"))
				continue
			}
			if page.status != http.StatusOK {
				t.Errorf("%s answers %d", link, page.status)
			}
			if other := others.FindString(hints.ReplaceAllString(page.body, "")); other != "" {
				t.Errorf("%s tells of %s", link, other)
			}
			links = append(links, slices.DeleteFunc(page.all(`href="(/ui/[^"#]*)`), func(link string) bool { return strings.Contains(link, "/static/") })...)
		}
	}
	for _, page := range []string{"/ui/policies/infer:mine/delete", "/ui/policies/infer-cap", "/ui/hosts/gpu-/devices/bnxt_re/qps/", "/ui/events"} {
		if !slices.Contains(seen, page) {
			t.Errorf("no link led to %s, among %q", page, seen)
		}
	}
	u.want(u.get("/ui/findings"), http.StatusForbidden)
	u.want(u.get("/ui/tenants/batch"), http.StatusForbidden)
}
