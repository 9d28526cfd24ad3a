package history

import (
	"testing"
	"time"

	"qpacer/internal/stream"
)

func TestASilenceIsCountedOnlyIfTheTotalsReachOverIt(t *testing.T) {
	totals := func(id string, clock, measured, resumed time.Duration) *stream.Totals {
		line := stream.Total{Measured: stream.Stint{Time: measured, Ongoing: true}}
		return &stream.Totals{ID: id, Clock: clock, Interval: 10 * time.Second, Resumed: resumed, Lines: []stream.Total{line}}
	}

	before, _ := Bookmarks(nil).Advance(totals("a", time.Hour, time.Hour, 0), noon)
	for name, c := range map[string]struct {
		next            *stream.Totals
		after           Millis
		silent, counted bool
	}{
		"on time":                   {totals("a", time.Hour+20*time.Second, time.Hour, 0), 20 * second, false, true},
		"cut off":                   {totals("a", 2*time.Hour, 2*time.Hour, 0), hour, true, true},
		"cut off as its job ended":  {totals("a", 2*time.Hour, 70*time.Minute, 0), hour, true, true},
		"no agent ran":              {totals("a", 2*time.Hour, 61*time.Minute, 119*time.Minute), hour, true, false},
		"only its pacer ran":        {totals("a", 2*time.Hour, 2*time.Hour, 119*time.Minute), hour, true, true},
		"its state was lost":        {totals("b", time.Minute, time.Minute, 0), hour, true, false},
		"its old state is put back": {totals("a", time.Minute, time.Minute, 0), hour, true, false},
	} {
		next, _ := before.Advance(c.next, noon+c.after)
		silence, silent := before.SilenceBefore(next)
		if silent != c.silent || silent && (silence.Counted != c.counted || silence.Span != Span{noon, noon + c.after}) {
			t.Errorf("%s: got %+v, %t", name, silence, silent)
		}
	}
}

func TestManySilencesAreSummedForEachSeries(t *testing.T) {
	r := Range{Span{noon, noon + hour}, 5 * minute}
	var silences []Silence
	for _, host := range []string{"a", "a", "b", "c", "d", "e", "f", "g"} {
		silences = append(silences, Silence{Host: host, Span: Span{noon - hour, noon + minute}, Series: []SeriesID{1}})
	}
	silences = append(silences,
		Silence{Host: "h", Span: Span{noon, noon + hour}, Series: []SeriesID{1, 2}, Counted: true},
		Silence{Host: "i", Span: Span{noon + hour, noon + day}, Series: []SeriesID{1, 2}, Ongoing: true})
	missing := r.Missing(silences)
	if m := missing[1]; len(missing) != 1 || m.Who() != "a, b, c, d, e and 2 more" || m.Ongoing || !m.From.Equal(noon.Time()) {
		t.Errorf("got %+v of %d", m, len(missing))
	}
}
