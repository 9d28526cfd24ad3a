package web_test

import (
	"context"
	"strings"
	"testing"

	"qpacer/client"
	"qpacer/internal/inventory/inventorytest"
)

func TestADevicesPageSaysWhatItsFiguresHide(t *testing.T) {
	card := inventorytest.BnxtRe()
	card.MinKbps = 0
	card.MaxKbps = 0
	if _, err := api.Import(t.Context(), "aged", []byte(card.Devinfo()+"link bnxt_re0/1 link_downed 255 \n"), client.Options{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = api.DeleteHost(context.Background(), "aged") })
	page := signedIn(t, demo.URL, adminToken).get("/ui/hosts/aged/devices/bnxt_re0").body
	for _, want := range []string{"rdma-core 62", "true totals are higher: <code>link_downed</code>"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}
