package dashboard

import (
	"testing"

	"qpacer/client"
	"qpacer/rdma"
	"qpacer/wire"
)

func TestTheDemosBudgetCanBeDeletedAfterItsLoadHasMoved(t *testing.T) {
	t.Parallel()
	demo, api := startDemo(t)
	s := &site{t: t, url: demo.URL, api: api}
	// quietest is the host on which the budget's QPs send least, or "" until all are measured.
	quietest := func() (host string) {
		usage, err := api.Usage(t.Context(), "host", client.Filter{Policy: "analytics-budget"}, client.Page{})
		s.must(err)
		least := rdma.MaxRate
		for _, u := range usage.Items {
			if u.TxKbps == nil {
				return ""
			}
			if *u.TxKbps < least {
				least = *u.TxKbps
				host = u.Value
			}
		}
		return host
	}
	b := s.visit(demo.URL)
	var before string
	s.await("the first measurements", func() bool {
		before = quietest()
		return before != ""
	})

	b.open("/ui/policies/analytics-budget/delete")
	s.await("the load to move", func() bool { return quietest() != before })
	b.follow("[name=confirm]")
	if _, err := api.Policy(t.Context(), "analytics-budget", 0); !client.Is(err, wire.NotFound) {
		t.Errorf("the budget is still there (%v), and the page says:\n%s", err, eval[string](b, "document.body.innerText"))
	}
}
