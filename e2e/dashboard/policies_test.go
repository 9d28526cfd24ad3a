package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"qpacer/policy"
	"qpacer/wire"
)

const (
	capBatch = `#usage [data-key=batch] [aria-label="Cap batch"]`
	confirm  = "[name=confirm]"
)

func TestCapAndThenApply(t *testing.T) {
	s := startSite(t, twoRacks)
	b := s.visit(s.url)
	b.follow(capBatch)
	b.follow(confirm)
	b.wantText("h1", "cap-batch")
	first := s.policy("cap-batch")

	// A second Cap opens the cap that there is, and a new rate keeps its expiry.
	b.follow(".brand")
	b.follow(capBatch)
	b.wantText("h1", "Edit cap-batch")
	b.fill("#rate", "3Gbps")
	b.follow("#show-plan")
	b.follow(confirm)
	if second := s.policy("cap-batch"); second.Rate != "3Gbps" || !second.ExpiresAt.Equal(*first.ExpiresAt) {
		t.Errorf("stored %+v after %+v", second.Spec, first.Spec)
	}
	b.wantNoComplaints()
}

func TestAPhoneShowsThatNothingWasApplied(t *testing.T) {
	s := startSite(t, twoRacks)
	b := s.visit(s.url)
	b.do(chromedp.EmulateViewport(375, 667))
	b.follow(capBatch)
	s.put(policy.Spec{Name: "rival", DeviceSelector: "rack=r1", Rate: "30Gbps", Priority: 1})
	b.follow(confirm)
	b.wantText("[role=alert]", "Nothing was applied")
	b.untilOnScreen("[role=alert]")

	s.put(policy.Spec{Name: "cap-batch", DeviceSelector: "rack=r2", Rate: "30Gbps"})
	b.follow(confirm)
	b.wantText("[role=alert]", "already")
	b.untilOnScreen("[role=alert]")
}

func TestADoubleClickMakesOneChangeAndSaysSo(t *testing.T) {
	s := startSite(t, twoRacks)
	front, address := s.behindProxy()
	b := s.visit(address)
	doubleClick := func(state string) {
		t.Helper()
		// The first click is carried out, and the second makes the browser give up on its answer.
		front.onNextPost(func(_ http.ResponseWriter, r *http.Request) {
			front.ServeHTTP(httptest.NewRecorder(), r.WithContext(context.WithValue(t.Context(), http.ServerContextKey, nil)))
			front.cues <- struct{}{}
			<-r.Context().Done()
		})
		eval[bool](b, fmt.Sprintf(`{
			const click = () => document.querySelector(%q).click();
			fetch("/cue").then(click);
			setTimeout(click);
		} true`, confirm))
		b.waitFor("#state, [role=alert]:not([hidden])")
		b.untilText("#state", state)
	}
	b.follow(capBatch)
	doubleClick("enforced")
	first := s.policy("cap-batch")

	b.follow(`a[href$="/edit"]`)
	b.fill("#rate", "3Gbps")
	b.follow("#show-plan")
	doubleClick("enforced")

	b.follow(fmt.Sprintf(`a[href$="rollback?to=%d"]`, first.Revision))
	doubleClick("enforced")
	if rate := s.policy("cap-batch").Rate; rate != first.Rate {
		t.Errorf("rolled back to %s, want %s", rate, first.Rate)
	}

	b.follow(`a[href$="/delete"]`)
	doubleClick("removed")

	b.follow(`a[href*="rollback"]`)
	b.wantText("h1", "Restore cap-batch")
	doubleClick("enforced")
	if revisions := eval[int](b, `document.querySelectorAll("#revisions tbody tr").length`); revisions != 4 {
		t.Errorf("there are %d revisions, want 4", revisions)
	}
}

func TestWhatWasTypedOutlastsBackAndFailures(t *testing.T) {
	s := startSite(t, twoRacks)
	operator, err := s.api.CreateToken(t.Context(), wire.Identity{Name: "night", Role: wire.Operator})
	s.must(err)
	front, address := s.behindProxy()
	b := newTab(t, address)
	b.signIn(operator.Token)
	b.follow(`a[href="/ui/policy-form"]`)
	b.fill("#name", "typed")
	b.fill("#rate", "7Gbps")
	b.fill("#qp_selector", "tenant=batch")
	b.fill("#description", "two\rlines")
	b.follow("#show-plan")
	wantTyped := func(when string) {
		t.Helper()
		const typed = `["name", "rate", "description"].map((id) => document.getElementById(id)?.value).join()`
		if got := eval[string](b, typed); got != "typed,7Gbps,two\nlines" {
			t.Fatalf("%s, the form has %q", when, got)
		}
		b.wantText("#plan", "limited to 7Gbps")
	}

	b.follow(".brand")
	b.back()
	wantTyped("after Back")

	front.onNextPost(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no replica", http.StatusServiceUnavailable)
	})
	b.follow(confirm)
	b.back()
	wantTyped("after a proxy's 503")

	s.put(policy.Spec{Name: "rival", DeviceSelector: "rack=r1", Rate: "30Gbps", Priority: 1})
	b.follow(confirm)
	b.wantText("[role=alert]", "Nothing was applied")
	b.follow(".brand")
	b.back()
	wantTyped("after Back to a plan that was not applied")

	s.must(s.api.DeleteToken(t.Context(), operator.Name))
	b.follow(confirm)
	b.wantText("[role=alert]", "nothing was changed")
	b.fill("#token", adminToken)
	b.follow("#sign-in button")
	wantTyped("after signing in again")
	b.follow(confirm)
	b.wantText("#description", "two\nlines")
}

func TestTheLastTypedOfLifetimeAndExpiryCounts(t *testing.T) {
	s := startSite(t, twoRacks)
	b := s.visit(s.url)
	b.follow(capBatch)
	expiry := time.Now().UTC().Add(48 * time.Hour).Truncate(time.Second)
	b.fill("#expires_at", expiry.Format(time.RFC3339))
	b.follow("#show-plan")
	b.follow(confirm)
	if got := s.policy("cap-batch").ExpiresAt; !got.Equal(expiry) {
		t.Errorf("it expires at %s, want %s", got, expiry)
	}

	b.follow(`a[href$="/edit"]`)
	b.fill("#ttl", "5h")
	b.follow("#show-plan")
	b.follow(confirm)
	if left := time.Until(*s.policy("cap-batch").ExpiresAt).Round(time.Hour); left != 5*time.Hour {
		t.Errorf("it expires in %s, want 5h", left)
	}
}

func TestACapUnderABudgetShowsItsQPs(t *testing.T) {
	s := startSite(t, twoRacks)
	s.put(policy.Spec{Name: "cap", QPSelector: "tenant=batch", Rate: "20Gbps"})
	s.put(policy.Spec{Name: "budget", QPSelector: "tenant=batch", Rate: "40Gbps", Scope: policy.ScopeFleet})
	b := s.visit(s.url)
	b.open("/ui/policies/cap")
	b.until(`["sent", "limit"].every((kind) => Math.abs(document.querySelector(".legend ." + kind).dataset.kbps / 40e6 - 1) < 0.1)`)
	b.follow("#groups .rows a")
	b.wantRows(4)
}

func TestAnOverriddenPolicyLinksTheWinner(t *testing.T) {
	s := startSite(t, twoRacks)
	s.put(policy.Spec{Name: "winner", DeviceSelector: "rack=r1", Rate: "30Gbps", Priority: 1})
	s.put(policy.Spec{Name: "loser", QPSelector: "tenant=batch", Rate: "20Gbps"})
	b := s.visit(s.url)
	b.open("/ui/policies/loser")
	b.follow(`#groups a[href*="status=overridden"]`)
	b.wantRows(2)
	b.back()
	b.follow(`#groups a[href="/ui/policies/winner"]`)
	b.wantText("h1", "winner")
}

func TestAPlanWarnsOfAWrongUnit(t *testing.T) {
	s := startSite(t, twoRacks)
	b := s.visit(s.url)
	b.follow(capBatch)
	b.wantText("#plan-traffic", "80 Gbps")
	b.fill("#rate", "20Mbps")
	b.follow("#show-plan")
	b.wantText("#plan-traffic", "80 Mbps")
	b.wantText("#warnings", "less than a tenth")
}

func TestARemovedPolicyIsNotCalledRemovedWhileADeviceHoldsIt(t *testing.T) {
	s := startSite(t, twoRacks)
	stuck := s.simulate(`hosts: [{name: stuck, devices: [{name: d, model: bnxt-p7, qps: [{type: RC, labels: {tenant: batch}}]}]}]`, time.Second)
	fault := func(method, body string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, stuck.URL+"/sim/v1/hosts/stuck/devices/d/faults", strings.NewReader(body))
		s.must(err)
		request.Header.Set("Authorization", "Bearer "+adminToken)
		answer, err := http.DefaultClient.Do(request)
		s.must(err)
		s.must(answer.Body.Close())
	}
	s.put(policy.Spec{Name: "cap", QPSelector: "tenant=batch", Rate: "20Gbps"})
	fault(http.MethodPost, `{"kind": "command_timeout"}`)
	b := s.visit(s.url)
	b.open("/ui/policies/cap")
	b.follow(`a[href$="/delete"]`)
	b.follow(confirm)
	b.wantText("#state", "still held")
	b.untilText("#holders [data-key=stuck]", "device_error")
	b.wantText("#state", "still held")

	fault(http.MethodDelete, "")
	b.untilText("#state", "removed")
}
