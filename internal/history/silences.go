package history

import (
	"cmp"
	"slices"
	"time"

	"qpacer/internal/stream"
	"qpacer/wire"
)

// Silence is a time in which a host was not heard from. Steps cannot show it: they hold what was
// reported, so a host that says nothing looks in them like one that sends nothing.
type Silence struct {
	Host string
	Span
	// Series are those that had QPs on the host when it began.
	Series []SeriesID
	// Ongoing is set if the host is not back yet. To is then the present.
	Ongoing bool
	// Counted is set if the host came back with its totals, so that what it sent meanwhile is in the steps as a gap.
	Counted bool
}

// longestWait is how far apart a host's totals may be with no gap between them.
func longestWait(totals *stream.Totals) Millis { return max(Interval(totals)*5/2, 15*second) }

// SilenceBefore returns the time between a host's bookmarks and its next ones, and whether that was long enough to be a silence.
func (b Bookmarks) SilenceBefore(next Bookmarks) (Silence, bool) {
	if len(b) == 0 {
		return Silence{}, false
	}
	last := b[0]
	now := next[0]
	silence := Silence{Span: Span{last.At, now.At}}
	silence.Counted = countedThrough(last.Totals, now.Totals, silence.length())
	return silence, silence.length() > longestWait(now.Totals)
}

// countedThrough reports whether later totals hold all that was sent in the time since earlier ones.
func countedThrough(earlier, later *stream.Totals, length Millis) bool {
	// covers allows for delays on the way, and for a tenth that was not measured.
	covers := func(d time.Duration) bool { return For(d)+maxDelay >= length*9/10 }
	if later.ID != earlier.ID || !covers(later.Clock-earlier.Clock) {
		return false // the count has begun again, or was put back
	}

	if later.Resumed <= earlier.Clock {
		return true // the same agent has run all the time
	}

	// While no agent ran, only a pacer counted, and only for a QP that outlived that time.
	for _, was := range earlier.Lines {
		i, found := slices.BinarySearchFunc(later.Lines, was.Subject, stream.Total.Compare)
		measuredThroughout := found && covers(later.Lines[i].Measured.Time-was.Measured.Time)
		if was.Measured.Ongoing && !measuredThroughout {
			return false
		}
	}
	return true
}

// namedHosts is how many of the hosts that a series lacks are named.
const namedHosts = 5

// lack gathers the silences whose bytes one series lacks.
type lack struct {
	wire.Missing
	span     Span
	lastHost string
}

// add takes in a silence, of which span is the part within the range. A host's silences must come in a row.
func (l *lack) add(silence Silence, span Span) {
	l.span = Span{min(l.span.From, span.From), max(l.span.To, span.To)}
	l.Ongoing = l.Ongoing || silence.Ongoing
	if l.lastHost == silence.Host {
		return
	}

	l.lastHost = silence.Host
	l.Hosts++
	if l.Hosts <= namedHosts {
		l.Names = append(l.Names, silence.Host)
	}
}

// Missing sums up, for each series, the silences whose bytes it lacks within a range. They must be in the order of their hosts.
func (r Range) Missing(silences []Silence) map[SeriesID]*wire.Missing {
	lacks := map[SeriesID]*lack{}
	for _, silence := range silences {
		span := silence.within(r.Span)
		if silence.Counted || span.length() == 0 {
			continue
		}
		for _, id := range silence.Series {
			if lacks[id] == nil {
				lacks[id] = &lack{span: span}
			}
			lacks[id].add(silence, span)
		}
	}

	missing := make(map[SeriesID]*wire.Missing, len(lacks))
	for id, l := range lacks {
		l.From = l.span.From.Time()
		l.To = l.span.To.Time()
		missing[id] = &l.Missing
	}
	return missing
}

// MarkGaps marks the points that silences touch. points has, for each series, the result of Blank.
func (r Range) MarkGaps(points map[SeriesID][]wire.Point, silences []Silence) {
	// In this order no point need be marked twice, however many hosts were silent together.
	silences = slices.SortedFunc(slices.Values(silences), func(a, b Silence) int { return cmp.Compare(a.From, b.From) })
	marked := map[SeriesID]int{}
	for _, silence := range silences {
		span := silence.within(r.Span)
		if span.length() == 0 {
			continue
		}
		first := r.index(span.From)
		last := r.index(span.To - 1)
		for _, id := range silence.Series {
			for i := max(first, marked[id]); i <= last && i < len(points[id]); i++ {
				points[id][i].Gap = true
				marked[id] = i + 1
			}
		}
	}
}

// index returns the index of the point that holds a time.
func (r Range) index(t Millis) int { return int((t - r.From.Floor(r.Step)) / r.Step) }
