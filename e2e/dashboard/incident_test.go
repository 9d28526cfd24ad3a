package dashboard

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"qpacer/client"
	"qpacer/wire"
)

const hostile = `<img src=x onerror="document.title='owned'"></textarea><script>document.title='owned'</script> {{.}} & "quoted"`

const plotData = `JSON.parse(document.getElementById("plot-data").value)`

// paintedAcross is how many of the plot's columns have the measured line in them.
const paintedAcross = `(() => {
	const canvas = document.querySelector("#plot canvas"), columns = new Set();
	const colour = getComputedStyle(document.querySelector(".legend .sent dt"), "::before").borderTopColor;
	const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
	for (let i = 0; i < data.length; i += 4) {
		if (data[i + 3] === 255 && colour === "rgb(" + data.slice(i, i + 3).join(", ") + ")") columns.add(i / 4 % canvas.width);
	}
	return columns.size;
})()`

func TestThreeInTheMorning(t *testing.T) {
	t.Parallel()
	demo, api := startDemo(t)
	b := newTab(t, demo.URL)
	b.open("/#token=" + adminToken)
	b.waitFor("#usage")
	if got := eval[string](b, "location.href + document.cookie"); got != demo.URL+"/" {
		t.Errorf("after signing in, the address and the cookies that scripts see are %q", got)
	}

	// Find the noisy tenant, and see what a cap would do.
	const busiest = "#usage tbody tr:first-child"
	b.untilText(busiest, "batch")
	b.follow(busiest + " .button")
	b.fill("#rate", "5Gbps")
	b.fill("#description", hostile)
	b.waitFor("[name=confirm]:disabled")
	b.follow("#show-plan")
	b.untilText("#plan", "will be limited to 5Gbps each")
	b.untilText("#lowered", "16")
	if _, err := api.Policy(t.Context(), "cap-batch", 0); !client.Is(err, wire.NotFound) {
		t.Fatalf("showing the plan stored the policy: %v", err)
	}

	// Apply it for two hours.
	b.follow("[name=confirm]")
	b.untilText("#state", "enforced")
	stored, err := api.Policy(t.Context(), "cap-batch", 0)
	if err != nil || stored.Rate != "5Gbps" || stored.ExpiresAt == nil || time.Until(*stored.ExpiresAt).Round(10*time.Minute) != 2*time.Hour {
		t.Fatalf("stored %+v, %v", stored.Spec, err)
	}
	if got := eval[string](b, `document.getElementById("description").textContent + document.title`); got != hostile+"cap-batch · qpacer" {
		t.Errorf("the description and title are %q", got)
	}

	// Watch it hold within 2% of 16 QPs at 5 Gbps: at once, and then in the history that any tab gets.
	const holds = `((p) => p.limit_kbps === 80e6 && Math.abs(p.tx_kbps / p.limit_kbps - 1) < 0.02)`
	b.until(holds + `(` + plotData + `.live)`)
	b.until(plotData + `.points?.some` + holds)
	b.until(paintedAcross + ` >= 5`)
	b.untilText("#parts", "batch")
	b.untilText("#events", "created by admin: 5Gbps for tenant=batch")

	// Undo it.
	b.follow(`a[href$="/delete"]`)
	b.untilText("#lifted", "16")
	b.follow("[name=confirm]")
	b.untilText("#state", "removed")
	b.follow(".brand")
	b.untilText(busiest, "batch")
	b.untilText(busiest, "none")
	b.wantNoComplaints()
}

func TestALivePageIsQuietUntilItIsOutOfDate(t *testing.T) {
	t.Parallel()
	demo, api := startDemo(t)
	viewer, err := api.CreateToken(t.Context(), wire.Identity{Name: "wall", Role: wire.Viewer})
	if err != nil {
		t.Fatal(err)
	}
	b := newTab(t, demo.URL)
	b.signIn(viewer.Token)

	b.do(chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter))
	b.until(`document.activeElement.id === "main"`)

	// Rows change places around a focused link and selected text, on a scrolled page.
	b.do(chromedp.EmulateViewport(375, 400))
	eval[bool](b, `document.getElementById("by").value = "half-typed";
		getSelection().selectAllChildren(document.querySelector("#usage [data-key=batch] .name"));
		document.querySelector("#attention [data-key=storage-cap] a").focus();
		scrollTo(0, 200), true`)
	const state = `[document.activeElement.textContent, getSelection(), scrollY, document.getElementById("by").value].join()`
	const want = "storage-cap,batch,200,half-typed"
	if got := eval[string](b, state); got != want {
		t.Fatalf("before the refresh: %q", got)
	}
	if _, err := api.PatchPolicy(t.Context(), "infer-cap", []byte(`{"qp_selector": "tenant=batch"}`), client.Options{}); err != nil {
		t.Fatal(err)
	}
	b.until(`[...document.querySelectorAll("#usage tbody tr")].findIndex((row) => row.dataset.key === "batch") > 2`)
	if got := eval[string](b, state); got != want {
		t.Errorf("after the refresh: %q, want %q", got, want)
	}
	b.wantNoComplaints()

	wantOutdated := func(why string) {
		t.Helper()
		b.untilText("#outage:not([hidden])", why)
		if sign := eval[string](b, `getComputedStyle(document.querySelector("main .badge"), "::before").content`); sign != `"was"` {
			t.Errorf("%s: a status still has the sign %s", why, sign)
		}
	}
	if err := api.DeleteToken(t.Context(), viewer.Name); err != nil {
		t.Fatal(err)
	}
	wantOutdated("Your session has ended")
	b.follow("#outage a")
	b.fill("#token", adminToken)
	b.follow("#sign-in button")
	b.waitFor("#attention .badge")
	demo.Stop()
	wantOutdated("The server cannot be reached")
}
