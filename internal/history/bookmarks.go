package history

import (
	"slices"

	"qpacer/internal/stream"
	"qpacer/rdma"
)

// Bookmark is the last of a host's totals that has been counted, and the time up to which they reach.
type Bookmark struct {
	Totals *stream.Totals `cbor:"1,keyasint"`
	At     Millis         `cbor:"2,keyasint"`
}

// Bookmarks are one host's, the latest first. An agent that loses its state begins a new count of its totals, with a
// new Totals.ID, and there is one bookmark for each count. Earlier counts are kept because a slow replica may still bring
// their totals, and two agents may alternate under one name.
type Bookmarks []Bookmark

const maxBookmarks = 4

// DecodeBookmarks returns none for what cannot be read.
func DecodeBookmarks(data []byte) (marks Bookmarks, readable bool) {
	read, err := stream.Decode[Bookmarks](data)
	if err != nil || slices.ContainsFunc(*read, func(b Bookmark) bool { return b.Totals == nil }) {
		return nil, false
	}
	return *read, true
}

// Use is what one subject did on one host between two of its totals.
type Use struct {
	stream.Subject
	Bytes uint64
	// OutsideBytes is the part of Bytes from QPs that had no policy's limit.
	OutsideBytes uint64
	LimitKbps    rdma.Kbps
	// These are when some QP was measured, had a policy's limit, and sent all that its limit allows.
	Measured, Capped, Held Span
	// Estimated is set if some bytes come from packet counts.
	Estimated bool
	// Gap is set where the totals are so far apart that they do not say when the bytes were sent.
	Gap bool
	// Ongoing is set if the subject still had QPs at the end.
	Ongoing bool
	// Weight is about what the subject has sent on the host in the last hour.
	Weight float64
}

const (
	// maxHostRate is beyond any host. It keeps one from outweighing a fleet.
	maxHostRate = 100_000 * rdma.Gbps
	// maxInterval is the longest report interval that is not taken as a gap.
	maxInterval = 5 * minute
	// maxDelay is how long totals may have been on their way, and still be timed by the host's own clock.
	maxDelay = 10 * second
)

// Interval is how often the host's totals are to be expected.
func Interval(totals *stream.Totals) Millis { return min(For(totals.Interval), maxInterval) }

// Advance takes in totals that were read at about the time at. It returns the new bookmarks, and what is new in
// the totals. The bookmarks are nil if the totals are no later than what has been counted.
func (b Bookmarks) Advance(totals *stream.Totals, at Millis) (Bookmarks, []Use) {
	last := Bookmark{Totals: &stream.Totals{TxBytes: new(uint64)}}
	i := slices.IndexFunc(b, func(mark Bookmark) bool { return mark.Totals.ID == totals.ID })
	if i >= 0 {
		last = b[i]
	}
	elapsed := For(totals.Clock) - For(last.Totals.Clock)

	// Totals that are still far behind after a minute are not merely late. The agent's state was put back
	// from a copy, and they are a new starting point.
	rewound := elapsed < -minute && at > last.At+minute
	if elapsed <= 0 && !rewound {
		return nil, nil
	}

	span := Span{at, at}
	var uses []Use
	if elapsed > 0 {
		span = b.place(elapsed, at, i == 0)
		// Totals do not say when their bytes were sent if they are late, or had to be squeezed into a much shorter span.
		gap := elapsed > longestWait(totals) || elapsed > 2*span.length()
		uses = differences(last.Totals.Lines, totals.Lines, span, elapsed, gap)
		uses = append(uses, endedUses(last.Totals, totals, span)...)
		uses = append(uses, unnamedUse(last.Totals, totals, uses, span)...)
	}
	return b.with(totals, span.To), uses
}

// with returns the bookmarks with these totals first, in place of any earlier ones of the same count.
func (b Bookmarks) with(totals *stream.Totals, at Millis) Bookmarks {
	counted := *totals
	counted.Ended = nil
	marks := Bookmarks{{Totals: &counted, At: at}}
	for _, mark := range b {
		if mark.Totals.ID != totals.ID && len(marks) < maxBookmarks {
			marks = append(marks, mark)
		}
	}
	return marks
}

// HoursToAppear is how long a new host may have been counting before a replica first hears from it. Only the hours in
// which some replica ran count towards it, and the present hour is one of them.
const HoursToAppear = 3

// CountsFromStart reports whether the first totals that a host ever brings are counted. lastHours are the starts of the last
// HoursToAppear hours in which a replica ran. After a restore, the earliest of those is before the backup.
//
// The totals are counted if they began within the last hour, or since the earliest of lastHours. Older totals are only a
// starting point, as they would write into a past in which the database did not know the host, or did not exist.
func CountsFromStart(totals *stream.Totals, at Millis, lastHours []Millis) bool {
	earliest := at - hour
	for _, start := range lastHours {
		earliest = min(earliest, start)
	}
	return at-For(totals.Clock) >= earliest
}

// place returns the time that the new part of a host's totals covers. continues says whether they belong to the
// same count as the latest bookmark.
func (b Bookmarks) place(elapsed, at Millis, continues bool) Span {
	if len(b) == 0 {
		return Span{max(at-elapsed, 0), at}
	}
	// Going by the host's own clock keeps delays on the way out of the rates. So that the two clocks do not drift
	// apart, each span is moved towards the database's by 0.05% of its length at most.
	from := b[0].At
	delay := at - (from + elapsed)
	onTime := delay > -second && delay < maxDelay
	if continues && onTime {
		correction := max(min(delay, elapsed/2000), -elapsed/2000)
		return Span{from, from + elapsed + correction}
	}
	// Whatever a host claims, the span overlaps the time that it has reported already by one step at most.
	room := max(at-from, TenSeconds.Width())
	return Span{at - min(elapsed, room), at}
}

// differences returns what each line of after has gained since before. Both lists are sorted by subject.
func differences(before, after []stream.Total, span Span, elapsed Millis, gap bool) (uses []Use) {
	most := float64(maxHostRate.BytesPerSecond()) * max(span.length(), second).Seconds()
	uses = make([]Use, 0, len(after))
	for i := range after {
		is := &after[i]
		was := &stream.Total{}
		for len(before) > 0 && before[0].Compare(is.Subject) < 0 {
			before = before[1:]
		}
		if len(before) > 0 && before[0].Subject == is.Subject && before[0].Since == is.Since {
			was = &before[0]
		}

		use := Use{
			Subject:   is.Subject,
			Bytes:     is.TxBytes - was.TxBytes,
			LimitKbps: min(is.LimitKbps, maxHostRate),
			Estimated: is.EstimatedBytes != was.EstimatedBytes,
			Gap:       gap,
		}
		if float64(use.Bytes) > most {
			continue // no host sends so much, and a total that has fallen wraps round to more
		}

		use.OutsideBytes = min(is.OutsideBytes-was.OutsideBytes, use.Bytes)
		use.Ongoing = is.Measured.Ongoing
		use.Weight = weightOf(is)
		use.Measured = span.part(was.Measured, is.Measured, elapsed)
		use.Capped = span.part(was.Capped, is.Capped, elapsed)
		use.Held = span.part(was.Held, is.Held, elapsed)
		if use.Measured.length() == 0 && use.Bytes > 0 {
			use.Measured = span
		}
		if use.Measured.length() > 0 {
			uses = append(uses, use)
		}
	}
	return uses
}

// part returns where in the span the time lies that a stint has gained: at the end if the stint goes on, and else at the start.
func (s Span) part(was, is stream.Stint, elapsed Millis) Span {
	gained := min(max(For(is.Time)-For(was.Time), 0), s.length())
	switch {
	case gained*50 >= elapsed*49: // 98% counts as all, since devices are not read at one instant
		return s
	case is.Ongoing:
		return Span{s.To - gained, s.To}
	}
	return Span{s.From, s.From + gained}
}
