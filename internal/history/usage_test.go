package history

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"qpacer/internal/stream"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	noon      = 20_000*day + 12*hour
	retention = 90 * day
)

// memory does what the store does, with one series.
type memory struct {
	marks map[string]Bookmarks
	steps Steps
}

func newMemory() *memory {
	return &memory{map[string]Bookmarks{}, Steps{{}, {}, {}, {}}}
}

func (m *memory) record(host string, totals *stream.Totals, at Millis) (touched int) {
	marks, uses := m.marks[host].Advance(totals, at)
	if marks != nil {
		m.marks[host] = marks
	}

	sheet := NewSheet(at, retention)
	for i := range uses {
		sheet.Enter(1, &uses[i])
	}

	steps := sheet.Touched()
	for tier := range steps {
		for key := range steps[tier] {
			steps[tier][key] = entry(m.steps[tier], key)
			touched++
		}
	}
	sheet.Post(steps)
	return touched
}

func (m *memory) sum(pieces ...Piece) (sum Sum) {
	for _, piece := range pieces {
		for key, step := range m.steps[piece.Tier] {
			if key.Start >= piece.From && key.Start < piece.To {
				sum.Add(step.Sum)
			}
		}
	}
	return sum
}

func (m *memory) series(from, to Millis) wire.Series {
	r := Range{Span{from, to}, 10 * second}
	series := r.Series("", m.sum(r.Pieces()...))
	series.Points = r.Blank()
	for start := from; start < to; start += r.Step {
		r.Fill(series.Points, start, m.sum(Piece{TenSeconds, Span{start, start + r.Step}}))
	}
	return series
}

// steady is the totals of a host that has sent at its limit of 8 Mbps, which is 1,000 bytes a millisecond, for so long.
func steady(id string, clock Millis) *stream.Totals {
	stint := stream.Stint{Time: time.Duration(clock) * time.Millisecond, Ongoing: true}
	line := stream.Total{TxBytes: uint64(clock) * 1000, LimitKbps: 8 * rdma.Mbps, Measured: stint, Capped: stint, Held: stint}
	return &stream.Totals{ID: id, Clock: stint.Time, Interval: 10 * time.Second, Lines: []stream.Total{line}}
}

func TestEveryByteCountsOnceHoweverTotalsArrive(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := newMemory()
		type arrival struct {
			totals *stream.Totals
			at     Millis
		}
		var sent []arrival
		var want float64
		now := noon
		for life := range 3 {
			var clock Millis
			for range 20 {
				pause := Millis(1 + random.Int64N(int64([]Millis{second, 12 * second, 12 * second, 20 * minute, 3 * hour}[random.IntN(5)])))
				now += pause
				clock += pause
				sent = append(sent, arrival{steady(fmt.Sprint(life), clock), now + Millis(random.IntN(300))})
				// Some are lost, and a slow replica brings some again, or for the first time, after later ones.
				for _, a := range []arrival{sent[len(sent)-1], sent[random.IntN(len(sent))]} {
					if random.IntN(3) > 0 {
						m.record("h", a.totals, a.at)
					}
				}
			}
			m.record("h", sent[len(sent)-1].totals, sent[len(sent)-1].at)
			want += float64(clock) * 1000
		}
		for tier := FiveMinutes; tier < Tiers; tier++ {
			if got := m.sum(Piece{tier, Span{0, 2 * noon}}); got.Bytes() != want {
				t.Fatalf("seed %d: tier %d has %.0f bytes of %.0f", seed, tier, got.Bytes(), want)
			}
		}
	}
}

func TestHostsThatAreHeldTogetherCountTheTimeOnce(t *testing.T) {
	m := newMemory()
	random := rand.New(rand.NewPCG(1, 1))
	for clock := 10 * second; clock <= 200*second; clock += 10 * second {
		for host := range Millis(7) {
			m.record(fmt.Sprint(host), steady("a", clock), noon+clock+host*1300+Millis(random.IntN(400)))
		}
	}

	got := m.series(noon+minute, noon+3*minute)
	near := func(rate *rdma.Kbps) bool { return rate != nil && *rate > 55_940 && *rate < 56_060 }
	if got.LimitedSeconds != 120 || !near(got.PeakKbps) || *got.LimitKbps != 56_000 || got.Estimated {
		t.Errorf("limited %v s, peak %v, limit %v, estimated %v", got.LimitedSeconds, got.PeakKbps, got.LimitKbps, got.Estimated)
	}

	for _, p := range got.Points {
		if !near(p.TxKbps) {
			t.Errorf("delays on the way show in the rate at %v: %v", p.Time, p.TxKbps)
		}
	}
}

func TestAGapKeepsItsBytesAndHasNoRate(t *testing.T) {
	m := newMemory()
	for _, clock := range []Millis{10 * second, 20 * second, 80 * second, 90 * second} {
		m.record("h", steady("a", clock), noon+clock)
	}

	got := m.series(noon, noon+100*second)
	if got.TxBytes != 90e6 || got.GapBytes != 60e6 || !got.Estimated || got.LimitedSeconds != 90 || *got.PeakKbps != 8000 {
		t.Errorf("%+v", got)
	}

	shape := ""
	for _, p := range got.Points {
		shape += map[[2]bool]string{{true, false}: "-", {false, true}: "g", {false, false}: " "}[[2]bool{p.TxKbps != nil, p.Gap}]
	}

	if shape != "--gggggg- " {
		t.Errorf("the points are %q", shape)
	}
}

func TestALongGapIsCheapAndDoesNotDoubleTheTimeHeld(t *testing.T) {
	m := newMemory()
	m.record("away", steady("a", 10*second), noon)
	for clock := 10 * second; clock <= 2*hour; clock += 10 * second {
		m.record("here", steady("a", clock), noon+clock)
	}
	if touched := m.record("away", steady("a", 2*hour+10*second), noon+2*hour); touched > 60 {
		t.Errorf("it touched %d steps", touched)
	}
	if got := m.sum(Span{noon, noon + day}.Pieces()...); got.Held != 2*hour || got.GapBytes != 7200e6 {
		t.Errorf("%+v", got)
	}
}

func TestAHostsClaimsAreBounded(t *testing.T) {
	m := newMemory()
	m.record("h", steady("a", 10*second), noon)
	for i := range Millis(20) {
		if touched := m.record("h", steady(fmt.Sprint(i), 80*day), noon+(i+1)*second); touched > 8 {
			t.Fatalf("a count that claims 80 days rewrites %d steps", touched)
		}
	}
	before := m.sum(Piece{Daily, Span{0, 2 * noon}})
	absurd := steady("z", second)
	absurd.Lines[0].TxBytes = 1 << 63
	m.record("h", absurd, noon+minute)
	if after := m.sum(Piece{Daily, Span{0, 2 * noon}}); after.Bytes() != before.Bytes() || len(m.marks["h"]) > maxBookmarks {
		t.Errorf("%.0f bytes became %.0f, with %d bookmarks", before.Bytes(), after.Bytes(), len(m.marks["h"]))
	}
}

func TestTotalsThatWerePutBackCountOnFromThere(t *testing.T) {
	m := newMemory()
	m.record("h", steady("a", hour), noon)
	m.record("h", steady("a", minute), noon+5*minute)
	m.record("h", steady("a", minute+10*second), noon+5*minute+10*second)
	if got := m.sum(Span{noon, noon + hour}.Pieces()...); got.Bytes() != 10e6 {
		t.Errorf("%+v", got)
	}
}

func TestPiecesCoverARangeExactlyWithFewSteps(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 500 {
		ago := func() Millis {
			return noon - Millis(random.Int64N(int64([]Millis{hour, 2 * day, 100 * day}[random.IntN(3)])))
		}
		a := ago()
		b := ago()
		r, err := NewRange(Span{min(a, b), max(a, b)}, 0, noon, retention)
		if err != nil || r.Points() > pointsDefault+1 {
			t.Fatal(r, r.Points(), err)
		}
		for name, pieces := range map[string][]Piece{"totals": r.Pieces(), "points": r.PointPieces()} {
			reached := r.From
			steps := Millis(0)
			for _, p := range pieces {
				width := p.Tier.Width()
				if p.From != reached || p.From%width != 0 || p.To%width != 0 || name == "points" && r.Step%width != 0 || p.From < p.Tier.Oldest(noon, retention) {
					t.Fatalf("%s of %+v: %+v", name, r, pieces)
				}
				reached = p.To
				steps = steps + p.length()/width
			}
			if reached != r.To || name == "totals" && steps > 220 {
				t.Fatalf("%s of %+v take %d steps: %+v", name, r, steps, pieces)
			}
		}
	}
}
