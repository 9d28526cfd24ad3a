package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"qpacer/policy"
	"qpacer/rdma"
)

const formPath = "/ui/policy-form"

// plan presses Show plan, and returns what Apply would then send.
func (u user) plan(form url.Values, texts ...string) url.Values {
	u.t.Helper()
	return u.want(u.showPlan(form), http.StatusOK, texts...).form()
}

func (u user) showPlan(form url.Values) answer {
	u.t.Helper()
	return u.get(formPath + "?" + form.Encode())
}

// applyInVain presses Apply, and returns what pressing it again would send.
func (u user) applyInVain(form url.Values, texts ...string) url.Values {
	u.t.Helper()
	return u.want(u.post(formPath, form), http.StatusOK, append(texts, "Nothing was applied")...).form()
}

func TestOnlyWhatWasPlannedIsApplied(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	removeAfter(t, "video")
	form := u.plan(url.Values{"name": {"video"}, "qp_selector": {"tenant=video"}, "rate": {"1Gbps"}}, "will be limited to 1Gbps")
	wantRate(t, "video", "")

	u.plan(form) // a link that holds the confirmation applies nothing
	wantRate(t, "video", "")

	form.Set("rate", "2Gbps")
	form = u.applyInVain(form, "will be limited to 2Gbps")
	wantRate(t, "video", "")

	put(t, policy.Spec{Name: "video-rival", QPSelector: "tenant=video", DeviceSelector: "host=media-1", Rate: "3Gbps", Priority: 1}, "")
	form = u.applyInVain(form, "another policy takes precedence")
	wantRate(t, "video", "")

	u.want(u.post(formPath, form), http.StatusSeeOther)
	wantRate(t, "video", "2Gbps")
}

func TestARefusalSaysWhyAndWhatToDo(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	form := u.plan(url.Values{"name": {"train"}, "qp_selector": {"tenant=train"}, "rate": {"5Gbps"}}, "Refused", "limits only RAW_PACKET QPs", "tick Allow partial")
	if form.Has("confirm") {
		t.Error("a refused plan can be applied")
	}
	form.Set("allow_partial", "true")
	u.plan(form, "Apply this plan")
}

func TestCreatingNeverOverwrites(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	form := u.plan(url.Values{"name": {"taken"}, "qp_selector": {"tenant=nobody"}, "rate": {"1Gbps"}})
	put(t, policy.Spec{Name: "taken", QPSelector: "tenant=nobody", Rate: "7Gbps"}, "")
	u.want(u.post(formPath, form), http.StatusConflict, `there is a policy "taken" already`)
	wantRate(t, "taken", "7Gbps")
}

func TestEditingKeepsTheRestAndNoticesOthersChanges(t *testing.T) {
	before := put(t, policy.Spec{
		Name: "edited", Owner: "git", Priority: -3, QPSelector: "tenant=nobody", DeviceSelector: "driver=mlx5", Rate: "1Gbps",
		MaxBurstBytes: 65536, TypicalPacketBytes: 1400, Clamp: true, AllowPartial: true, Overwrite: true,
	}, "3h")
	u := signedIn(t, demo.URL, adminToken)
	form := u.get("/ui/policies/edited/edit").form()
	form.Set("rate", "2 Gbit/s")
	form.Set("description", "two\r\nlines")
	apply := u.plan(form, "<del>1Gbps</del> → <ins>2Gbps</ins>")
	apply["description"] = form["description"]
	u.want(u.post(formPath, apply), http.StatusSeeOther)
	want := before.Spec
	want.Rate = "2Gbps"
	want.RateKbps = new(2 * rdma.Gbps)
	want.Description = "two\nlines"
	if got := wantRate(t, "edited", "2Gbps").Spec; !got.Equal(want) {
		t.Errorf("stored %+v, want %+v", got, want)
	}

	form.Set("rate", "3Gbps")
	u.want(u.post(formPath, form), http.StatusPreconditionFailed, "after you opened it", `value="3Gbps"`)
}

func TestBadInputMarksItsFieldInThePagesWords(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	for _, c := range [][3]string{
		{"name", "", "Name: "}, {"name", "a/b", "Name: "}, {"rate", "1MB/s", "Rate: "}, {"ttl", "soon", "Lifetime: "},
		{"expires_at", "tomorrow", "Expiry: "}, {"expires_at", "2001-01-01 00:00 UTC", "has passed"},
		{"qp_selector", "a in (", "QP selector: "}, {"qp_selector", "a/b/c=d", "QP selector: "}, {"qp_selector", "a=b!", "QP selector: "},
		{"qp_selector", "a=-", "QP selector: "}, {"qp_selector", "driver=efa", "to Device selector"}, {"device_selector", "a>b", "Device selector: "},
		{"priority", "1.5", "Priority: "}, {"max_burst_bytes", "4294967296", "Burst: "}, {"typical_packet_bytes", "-1", "Packet size: "},
		{"owner", "nul\x00", "Owner: "},
	} {
		form := url.Values{"name": {"bad"}, "qp_selector": {"tenant=nobody"}, "rate": {"1Gbps"}}
		form.Set(c[0], c[1])
		got := u.want(u.showPlan(form), http.StatusBadRequest, c[2])
		if marked := got.all(`<input id="(\w+)"[^>]*aria-invalid`); !slices.Equal(marked, c[:1]) {
			t.Errorf("%s=%q marks %v", c[0], c[1], marked)
		}
		got.wantNoAPIWording(t)
	}
	both := url.Values{"name": {"bad"}, "match_all": {"true"}, "rate": {"1Gbps"}, "ttl": {"2h"}, "expires_at": {"2999-01-01T00:00:00Z"}}
	u.want(u.showPlan(both), http.StatusBadRequest, "Lifetime and Expiry: give only one")
	u.want(u.showPlan(url.Values{"name": {"bad"}, "rate": {"1Gbps"}}), http.StatusBadRequest, "tick Match all").wantNoAPIWording(t)
	u.want(u.post(formPath, url.Values{"description": {strings.Repeat("x", 129<<10)}}), http.StatusRequestEntityTooLarge)
}

func TestRollBackDeleteAndRestore(t *testing.T) {
	spec := policy.Spec{Name: "undone", QPSelector: "tenant=nobody", Rate: "1Gbps"}
	back := fmt.Sprint("/ui/policies/undone/rollback?to=", put(t, spec, "").Revision)
	const remove = "/ui/policies/undone/delete"
	u := signedIn(t, demo.URL, adminToken)
	outdated := u.get(remove).form()
	spec.Rate = "2Gbps"
	put(t, spec, "")
	u.want(u.post(remove, outdated), http.StatusOK, "Nothing was applied")
	wantRate(t, "undone", "2Gbps")

	for _, step := range []struct{ path, rate, shows string }{{back, "1Gbps", "Roll back"}, {remove, "", "Restore"}, {back, "1Gbps", "current"}} {
		u.want(u.post(step.path, u.get(step.path).form()), http.StatusSeeOther)
		wantRate(t, "undone", step.rate)
		u.want(u.get("/ui/policies/undone"), http.StatusOK, step.shows)
	}
}

func TestACapSelectsWhereItsLabelIs(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	for label, field := range map[string]string{"tenant=batch": "qp_selector", "type=RC": "qp_selector", "rack=r1": "device_selector", "host=gpu-1": "device_selector"} {
		by, value, _ := strings.Cut(label, "=")
		if form := u.get("/ui/cap?by=" + by + "&value=" + value).form(); form.Get(field) != label || form.Get("ttl") != "2h" {
			t.Errorf("%s gives %v", label, form)
		}
	}
	u.want(u.get("/ui/cap?by=tenant&value=nobody"), http.StatusNotFound, "No QP has the label")
}

func TestACapTakesNoOtherPolicysName(t *testing.T) {
	put(t, policy.Spec{Name: "cap-r2", QPSelector: "tenant=nobody", Rate: "1Gbps"}, "")
	u := signedIn(t, demo.URL, adminToken)
	if form := u.want(u.get("/ui/cap?by=rack&value=r2"), http.StatusOK).form(); form.Get("name") != "cap-r2-2" || form.Has("revision") {
		t.Errorf("got the form %v", form)
	}
}

// together posts forms at the same moment, and returns the indexes of those that were told of success.
func (u user) together(paths []string, forms []url.Values) (succeeded []int) {
	statuses := make([]int, len(forms))
	var posts sync.WaitGroup
	for i := range forms {
		posts.Go(func() { statuses[i] = u.post(paths[i], forms[i]).status })
	}
	posts.Wait()
	for i, status := range statuses {
		if status == http.StatusSeeOther {
			succeeded = append(succeeded, i)
		}
	}
	return succeeded
}

func TestOfOverlappingCreatesAndRestoresOneWins(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	removeAfter(t, "raced")
	rates := []string{"1Gbps", "2Gbps", "3Gbps", "4Gbps", "5Gbps", "6Gbps"}
	wantOneWinner := func(paths []string, forms []url.Values) {
		t.Helper()
		won := u.together(paths, forms)
		if len(won) != 1 {
			t.Fatalf("the posts %v were told of success", won)
		}
		wantRate(t, "raced", rates[won[0]])
	}
	var creates, restores []url.Values
	var restorePaths []string
	for _, rate := range rates {
		creates = append(creates, u.plan(url.Values{"name": {"raced"}, "qp_selector": {"tenant=nobody"}, "rate": {rate}}))
	}
	wantOneWinner(slices.Repeat([]string{formPath}, len(rates)), creates)

	for _, rate := range rates {
		stored := put(t, policy.Spec{Name: "raced", QPSelector: "tenant=nobody", Rate: rate}, "")
		restorePaths = append(restorePaths, fmt.Sprint("/ui/policies/raced/rollback?to=", stored.Revision))
	}
	u.want(u.post("/ui/policies/raced/delete", u.get("/ui/policies/raced/delete").form()), http.StatusSeeOther)
	for _, path := range restorePaths {
		restores = append(restores, u.get(path).form())
	}
	wantOneWinner(restorePaths, restores)
}

func TestOneConfirmationSentAtOnceSeveralTimesSucceedsEachTime(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	name := fmt.Sprint("twice-", time.Now().UnixNano()) // a name's revisions outlast its policy, and so a run of this test
	page := "/ui/policies/" + name
	removeAfter(t, name)
	confirm := func(path string, form url.Values, rate string) {
		t.Helper()
		if won := u.together([]string{path, path, path}, []url.Values{form, form, form}); len(won) != 3 {
			t.Fatalf("%s: only the posts %v were told of success", path, won)
		}
		wantRate(t, name, rate)
	}
	confirm(formPath, u.plan(url.Values{"name": {name}, "qp_selector": {"tenant=nobody"}, "rate": {"1Gbps"}, "ttl": {"1h"}}), "1Gbps")
	restore := fmt.Sprint(page+"/rollback?to=", wantRate(t, name, "1Gbps").Revision)
	remove := page + "/delete"
	confirm(remove, u.get(remove).form(), "")
	confirm(restore, u.get(restore).form(), "1Gbps")
	if rows := u.get(page).all(`<tr data-key="(\d+)"`); len(rows) != 2 {
		t.Errorf("the revisions are %v", rows)
	}
}

func TestRevisionsShowWhatChanged(t *testing.T) {
	spec := policy.Spec{Name: "evolved", QPSelector: "tenant=nobody", Rate: "1Gbps"}
	put(t, spec, "")
	spec.Clamp = true
	put(t, spec, "")
	spec.ExpiresAt = new(time.Date(2999, 1, 2, 3, 4, 5, 0, time.UTC))
	put(t, spec, "")
	// The oldest of these ends the first page, so what it changed from is on the next.
	for spec.Priority = 1; spec.Priority <= 10; spec.Priority++ {
		put(t, spec, "")
	}
	u := signedIn(t, demo.URL, adminToken)
	first := u.want(u.get("/ui/policies/evolved"), http.StatusOK, "Priority: <del>9</del> → <ins>10</ins>", "Priority: <del>0</del> → <ins>1</ins>")
	u.want(u.get(first.link("next")), http.StatusOK, "Expiry: <del>never</del> → <ins>2999-01-02T03:04:05Z</ins>", "Clamp: <del>off</del> → <ins>on</ins>", "created")
}
