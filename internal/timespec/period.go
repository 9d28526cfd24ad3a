package timespec

import (
	"cmp"
	"time"

	"qpacer/internal/plumbing/field"
)

// Period is a range of time. An end that was not given is zero.
type Period struct{ From, To time.Time }

// ParsePeriod reads the two ends of a range, either of which may be "". A day or month as to includes all of
// it. A clock time is the last such that has passed, but to is the first after from, so that 22:00 to 06:00 is
// last night, also before that night has ended. An error names its field, from or to.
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
		p.From = from.lastBefore(earlier(cmp.Or(p.To, now), now).In(now.Location()))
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
