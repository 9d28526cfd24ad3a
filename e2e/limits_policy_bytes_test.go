package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// largestApply is twenty budgets that each have 1,000 shares with long names.
func largestApply(rate int) string {
	shares := make([]string, 1000)
	for i := range shares {
		shares[i] = fmt.Sprintf(`"%063d": {"weight": 2}`, i)
	}
	policies := make([]string, 20)
	for i := range policies {
		policies[i] = fmt.Sprintf(`{"name": "p%d", "match_all": true, "rate": "%dGbps", "scope": "fleet", "share_by": "job", "shares": {%s}}`, i, rate, strings.Join(shares, ","))
	}
	return `{"policies": [` + strings.Join(policies, ",") + `]}`
}

func TestATenantCanWriteOnlySoManyBytes(t *testing.T) {
	s := start(t, "")
	a := s.newTenant("a")
	stored := 0
	var last *answer
	for ; stored < 10; stored++ {
		last = a.send("POST /v1/apply", largestApply(1+stored))
		if last.status != http.StatusOK {
			break
		}
	}
	last.fails(429, "MiB")
	if stored < 2 || last.header.Get("Retry-After") == "" {
		t.Errorf("%d applies were stored, and then: %s", stored, last)
	}
	a.do("POST /v1/apply", largestApply(stored)) // changes nothing
	a.do("DELETE /v1/policies/p0", "")
	a.do("PUT /v1/policies/p1", capAll)
	s.newTenant("b").do("POST /v1/apply", largestApply(1))
}

// It reads the process's own heap, so it is not parallel.
func TestPagesOfLargePoliciesAreShort(t *testing.T) {
	s := newSystem(t)
	const applies = 6
	for i := range applies {
		s.do("POST /v1/apply", largestApply(1+i))
	}
	allocatesAtMost(t, 10, "a page of events", func() {
		s.get("/v1/events?limit=1000&kind=policy.create,policy.update").has(fmt.Sprintf("items.len: %d, items.0.detail: ~6Gbps in all for every QP", 20*applies))
	})

	ids := map[string]bool{}
	for cursor := ""; cursor != absent; {
		page := s.get("/v1/audit?limit=1000&cursor=" + url.QueryEscape(cursor))
		if len(page.body) > 8*megabyte {
			t.Fatalf("a page of the audit log has %d MB", len(page.body)/megabyte)
		}
		for _, id := range page.at("items.*.id").([]any) {
			ids[fmt.Sprint(id)] = true
		}
		cursor = page.text("next")
	}
	if len(ids) != 20*applies {
		t.Errorf("the pages have %d records, want %d", len(ids), 20*applies)
	}
}
