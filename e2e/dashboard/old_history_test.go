package dashboard

import (
	"net/url"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/internal/history"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store"
)

// pastHost has sent totals every ten seconds, on a day that has gone. Each of its lines is of the tenant a.
type pastHost struct {
	name   string
	totals stream.Totals
}

// newHost declares a device for the host, or the live server would take the host for deleted and tidy its silences away.
func (s *pastSite) newHost(name string) *pastHost {
	_, err := s.api.Declare(s.t.Context(), name, rdma.Device{Name: "d", Driver: rdma.Mlx5}, client.Options{})
	s.must(err)
	return &pastHost{name, stream.Totals{ID: name, Interval: pastInterval}}
}

const pastInterval = 10 * time.Second

// send has the host send at a rate for one more interval. With a limit, the policy cap governs it; it is limited unless that is 0.
func (h *pastHost) send(rate rdma.Kbps, limit *rdma.Kbps) {
	h.totals.Clock += pastInterval
	lines := append([]stream.Total{}, h.totals.Lines...)
	if len(lines) == 0 {
		lines = append(lines, stream.Total{Subject: stream.Subject{Tenant: "a"}})
	}
	if len(lines) == 1 && limit != nil {
		lines = append(lines, stream.Total{Subject: stream.Subject{Tenant: "a", Policy: "cap"}})
	}
	bytes := rate.BytesPerSecond() * uint64(pastInterval.Seconds())
	for i := range lines {
		line := &lines[i]
		line.TxBytes += bytes
		line.Measured = stream.Stint{Time: line.Measured.Time + pastInterval, Ongoing: true}
		if limit == nil || *limit == 0 {
			line.OutsideBytes += bytes
			continue
		}
		line.LimitKbps = *limit
		line.Capped = stream.Stint{Time: line.Capped.Time + pastInterval, Ongoing: true}
		line.Held = line.Capped
	}
	h.totals.Lines = lines
}

// pastSite has history that is written as a server would have, some time ago.
type pastSite struct {
	*site
	store *store.Store
	// now is how far that history has got.
	now time.Time
}

func newPastSite(t *testing.T, ago time.Duration) *pastSite {
	t.Parallel()
	s := &pastSite{site: newSite(t), now: time.Now().UTC().Add(-ago).Truncate(5 * time.Minute)}
	s.put(policy.Spec{Name: "cap", QPSelector: "tenant=a", Rate: "40Gbps", AllowPartial: true})
	var err error
	s.store, err = store.Open(t.Context(), s.database)
	s.must(err)
	t.Cleanup(s.store.Close)
	return s
}

// pass lets some time go by. In each interval, round has the hosts send, and returns those that are heard from.
func (s *pastSite) pass(length time.Duration, round func() []*pastHost) {
	for range length / pastInterval {
		s.now = s.now.Add(pastInterval)
		var heard []store.HostTotals
		for _, h := range round() {
			heard = append(heard, store.HostTotals{Host: h.name, Totals: new(h.totals), Read: s.now})
		}
		_, err := s.store.RecordUsage(s.t.Context(), heard, history.For(history.RetentionDefault), 0)
		s.must(err)
	}
}

func between(from, to time.Time) string {
	return "?" + url.Values{"from": {from.Format(time.RFC3339)}, "to": {to.Format(time.RFC3339)}}.Encode()
}

func TestHistoryOlderThanADaySaysWhatItCoversAndLacks(t *testing.T) {
	s := newPastSite(t, 50*time.Hour)
	began := s.now
	limit := new(40 * rdma.Gbps)
	steady := s.newHost("steady")
	lost := s.newHost("lost")
	hosts := []*pastHost{steady, lost}
	round := func() []*pastHost {
		for _, h := range hosts {
			h.send(*limit, limit)
		}
		return hosts
	}
	s.pass(150*time.Second, round)
	// One host falls silent, and comes back without its totals.
	hosts = hosts[:1]
	s.pass(10*time.Minute, func() []*pastHost { steady.send(rdma.Gbps, new(rdma.Kbps)); return hosts })
	lost.totals = stream.Totals{ID: "another", Interval: pastInterval}
	s.pass(8*time.Minute, func() []*pastHost {
		steady.send(rdma.Gbps, new(rdma.Kbps))
		lost.send(rdma.Gbps, new(rdma.Kbps))
		return []*pastHost{steady, lost}
	})

	b := s.visit(s.url)
	asked := between(began.Add(44*time.Second), began.Add(5*time.Minute+59*time.Second))
	for _, page := range []string{"/ui/tenants", "/ui/policies/cap", "/ui/tenants/a"} {
		b.open(page + asked)
		b.wantText("main", "From "+began.Format("Jan 2 15:04:05 UTC")+" to "+began.Add(10*time.Minute).Format("Jan 2 15:04:05 UTC"))
		b.wantText("main", "steps of 5 minutes")
		b.wantText("main", "2 min 30 s")
		b.wantText("main", "leaves out 1 host")
	}
	b.wantText("#missing", "leave out the host lost")
	b.wantText("#missing", "is not known")

	b.open("/ui/tenants/a" + between(began.Add(-5*time.Minute), began.Add(20*time.Minute)))
	b.until(`JSON.stringify(` + plotData + `.points.map((p) => !!p.gap)) === "[false,true,true,true,false]"`)
	b.mayPhotograph("aged")
	after, err := s.api.History(t.Context(), client.HistoryQuery{Period: client.Period{From: began.Add(15 * time.Minute), To: began.Add(20 * time.Minute)}}, client.Page{})
	s.must(err)
	if after.Items[0].Missing != nil {
		t.Errorf("once the host is back, the history lacks %+v", after.Items[0].Missing)
	}
	b.wantNoComplaints()
}

func TestAPlotShowsTheTimeBeforeACapAndWhatEscapesIt(t *testing.T) {
	s := newPastSite(t, 20*time.Minute)
	began := s.now
	limited := s.newHost("limited")
	loose := s.newHost("loose")
	away := s.newHost("away")
	all := []*pastHost{limited, loose, away}
	s.pass(2*time.Minute, func() []*pastHost {
		limited.send(200*rdma.Gbps, nil)
		loose.send(80*rdma.Gbps, nil)
		away.send(120*rdma.Gbps, nil)
		return all
	})
	underCap := func(heard ...*pastHost) func() []*pastHost {
		return func() []*pastHost {
			limited.send(100*rdma.Gbps, new(100*rdma.Gbps))
			loose.send(80*rdma.Gbps, new(rdma.Kbps))
			away.send(60*rdma.Gbps, new(60*rdma.Gbps))
			return heard
		}
	}
	s.pass(2*time.Minute, underCap(all...))
	s.pass(time.Minute, underCap(limited, loose))
	s.pass(time.Minute, underCap(all...))
	ended := s.now
	s.pass(pastInterval, underCap(all...)) // so that the hosts' last silence begins after the range

	b := s.visit(s.url)
	for _, page := range []string{"/ui/tenants/a", "/ui/policies/cap"} {
		b.open(page + between(began, ended))
		b.until(plotted("Math.abs(p.tx_kbps - 240e6) < 1e6 && p.limit_kbps === 160e6 && Math.abs(p.outside_kbps - 80e6) < 1e6"))
		b.wantText("#plot-notes", "QPs that no policy limited")
		b.wantText("#plot-notes", "In the shaded time")
		b.wantText("#parts", "sent outside it")
		b.until(`!document.querySelector("#missing")`) // the host has brought its bytes
	}
	b.until(plotData + ".backdrop.some((p) => Math.abs(p.tx_kbps - 400e6) < 4e6)")
	b.wantText("#plot-notes", "all that the tenant a sent")
	b.mayPhotograph("before-cap")
	b.wantNoComplaints()
}
