package timespec

import (
	"cmp"
	"time"

	"qpacer/internal/plumbing/field"
)

// Period is a range of time. An end that was not given is zero.
type Period struct{ From, To time.Time }

// ParsePeriod reads the two ends of a range, either of which may be "". An error names its field, from or to.
//
// A range that ends with a day or a month includes all of that day or month. A clock time means the last time that
// the clock showed it. But a clock time that ends a range means the first such time after the start, so that 22:00
// to 06:00 is last night, even before that night has ended.
func ParsePeriod(fromText, toText string, now time.Time) (p Period, err error) {
	var from, to moment
	if fromText != "" {
		from, err = parseMoment(fromText, now)
		if err != nil {
			return p, field.In("from", err)
		}
	}
	if toText != "" {
		to, err = parseMoment(toText, now)
		if err != nil {
			return p, field.In("to", err)
		}
	}

	if to.isClock && fromText != "" {
		p.From = from.lastBefore(now).In(now.Location())
		p.To = to.firstAfter(p.From)
	} else {
		p.To = cmp.Or(to.end, to.lastBefore(now))
		latestStart := earlier(cmp.Or(p.To, now), now)
		p.From = from.lastBefore(latestStart.In(now.Location()))
	}

	if p.From.After(cmp.Or(p.To, now)) {
		return p, field.Errorf("from", "%s is after the end: give an earlier time", p.From.In(now.Location()).Format(time.RFC3339))
	}
	return p, nil
}

// IsWholeDays reports whether text names a day or a month.
func IsWholeDays(text string, now time.Time) bool {
	m, err := parseMoment(text, now)
	return err == nil && !m.end.IsZero()
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
