package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"qpacer/policy"
	"qpacer/rdma"
)

const formPath = "/ui/policy-form"

// plan presses Show plan, and returns what Apply would then send.
func (u user) plan(form url.Values, texts ...string) url.Values {
	u.t.Helper()
	return u.want(u.post(formPath, form), http.StatusOK, texts...).form()
}

func TestOnlyWhatWasPlannedIsApplied(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	removeAfter(t, "video")
	form := u.plan(url.Values{"name": {"video"}, "qp_selector": {"tenant=video"}, "rate": {"1Gbps"}}, "will be limited to 1Gbps")
	wantRate(t, "video", "")

	form.Set("rate", "2Gbps")
	form = u.plan(form, "Nothing was applied", "will be limited to 2Gbps")
	wantRate(t, "video", "")

	put(t, policy.Spec{Name: "video-rival", QPSelector: "tenant=video", DeviceSelector: "host=media-1", Rate: "3Gbps", Priority: 1}, "")
	form = u.plan(form, "Nothing was applied", "another policy takes precedence")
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
		MaxBurstBytes: 65536, TypicalPacketBytes: 1400, Clamp: true, AllowPartial: true,
	}, "3h")
	u := signedIn(t, demo.URL, adminToken)
	form := u.get("/ui/policies/edited/edit").form()
	form.Set("rate", "2 Gbit/s")
	form.Set("description", "two\r\nlines")
	apply := u.plan(form, "<del>1Gbps</del> → <ins>2Gbps</ins>")
	apply["description"] = form["description"]
	u.want(u.post(formPath, apply), http.StatusSeeOther)
	want := before.Spec
	want.Rate, want.RateKbps, want.Description = "2Gbps", new(2*rdma.Gbps), "two\nlines"
	if got := wantRate(t, "edited", "2Gbps").Spec; !got.Equal(want) {
		t.Errorf("stored %+v, want %+v", got, want)
	}

	form.Set("rate", "3Gbps")
	u.want(u.post(formPath, form), http.StatusPreconditionFailed, "after you opened it", `value="3Gbps"`)
}

func TestBadInputMarksItsField(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	for _, c := range [][2]string{
		{"name", ""}, {"name", "a/b"}, {"rate", "1MB/s"}, {"ttl", "soon"}, {"expires_at", "tomorrow"}, {"qp_selector", "a in ("},
		{"priority", "1.5"}, {"max_burst_bytes", "4294967296"}, {"typical_packet_bytes", "-1"}, {"owner", "nul\x00"},
	} {
		form := url.Values{"name": {"bad"}, "qp_selector": {"tenant=nobody"}, "rate": {"1Gbps"}}
		form.Set(c[0], c[1])
		got := u.want(u.post(formPath, form), http.StatusBadRequest, c[0]+": ")
		if marked := got.all(`<input id="(\w+)"[^>]*aria-invalid`); !slices.Equal(marked, c[:1]) {
			t.Errorf("%s=%q marks %v", c[0], c[1], marked)
		}
	}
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
