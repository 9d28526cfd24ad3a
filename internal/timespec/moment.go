package timespec

import (
	"fmt"
	"strings"
	"time"

	"qpacer/policy"
)

// moment is a time as a person gave it.
type moment struct {
	time.Time
	// isClock marks a time of day, which has no date until it is set against another time.
	isClock bool
	// end, for a whole day or month, is when the next begins.
	end time.Time
}

var (
	clockLayouts = []string{"15:04", "15:04:05", "3:04PM", "3:04 PM", "3PM", "3 PM"}
	localLayouts = []string{"2006-1-2 15:04", "2006-1-2 15:04:05"}
	pageLayouts  = []string{recentLayout, "Jan 2 15:04 UTC"}
)

// The dashboard writes a time in one of these ways.
const (
	recentLayout  = "Jan 2 15:04:05 UTC"
	distantLayout = "Jan 2 2006 15:04:05 UTC"
)

// SpellUTC writes a time for a page. The year is left out where parseMoment would supply the right one.
func SpellUTC(t, now time.Time) string {
	t = t.UTC()
	withoutYear := t.AddDate(-t.Year(), 0, 0)
	if inLastYear(withoutYear, now).Equal(t) {
		return t.Format(recentLayout)
	}
	return t.Format(distantLayout)
}

// parseMoment reads a time, a day, a month, a clock time or an age. Text with no zone is read in the zone of now.
func parseMoment(typed string, now time.Time) (moment, error) {
	text := strings.ToUpper(singleSpaced(typed))
	switch text {
	case "NOW":
		return moment{Time: now}, nil
	case "TODAY":
		return wholeDay(now.Year(), now.Month(), now.Day(), now.Location()), nil
	case "YESTERDAY":
		return wholeDay(now.Year(), now.Month(), now.Day()-1, now.Location()), nil
	}

	ageText := strings.TrimSuffix(text, " AGO")
	ageText = strings.TrimPrefix(ageText, "-")
	if age, err := ParseDuration(ageText); err == nil {
		return moment{Time: now.Add(-age)}, nil
	}
	if t, err := ParseInstant(text); err == nil {
		return moment{Time: t}, nil
	}
	if t, ok := parseAny(clockLayouts, text, time.UTC); ok {
		return moment{Time: t, isClock: true}, nil
	}
	if t, ok := parseAny(pageLayouts, text, time.UTC); ok {
		return moment{Time: inLastYear(t, now)}, nil
	}
	if t, err := time.Parse(distantLayout, text); err == nil {
		return moment{Time: t}, nil
	}

	// What is left can only be a date with no zone, perhaps with a time.
	text = strings.NewReplacer("T", " ", "/", "-").Replace(text)
	if t, ok := parseAny(localLayouts, text, now.Location()); ok {
		return moment{Time: t}, nil
	}
	if t, err := time.Parse("2006-1-2", text); err == nil {
		return wholeDay(t.Year(), t.Month(), t.Day(), now.Location()), nil
	}
	if t, err := time.Parse("2006-1", text); err == nil {
		return wholeMonth(t.Year(), t.Month(), now.Location()), nil
	}
	return moment{}, fmt.Errorf("give a time such as 2030-01-31T03:10:00Z or 03:10, a day such as today or 2030-01-31, "+
		"a month such as 2030-01, or an age such as 2h or 7d, not %.40q", typed)
}

// ParseInstant reads a time with its zone.
func ParseInstant(text string) (time.Time, error) {
	t, err := policy.ParseTime(text)
	if err == nil {
		return t, nil
	}

	// In an address, the + of an offset arrives as a space unless it was percent-encoded.
	space := strings.LastIndex(text, " ")
	followsClock := space >= 0 && strings.Contains(text[:space], ":")
	if followsClock {
		withPlus := text[:space] + "+" + text[space+1:]
		if t, err := policy.ParseTime(withPlus); err == nil {
			return t, nil
		}
	}
	return t, err
}

func parseAny(layouts []string, text string, zone *time.Location) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// inLastYear gives a time that has no year the latest year that does not put the time more than a day ahead.
func inLastYear(t, now time.Time) time.Time {
	year := now.UTC().Year()
	if t.AddDate(year, 0, 0).After(now.Add(Day)) {
		year--
	}
	return t.AddDate(year, 0, 0)
}

func wholeDay(year int, month time.Month, day int, zone *time.Location) moment {
	return moment{Time: firstInstant(year, month, day, zone), end: firstInstant(year, month, day+1, zone)}
}

func wholeMonth(year int, month time.Month, zone *time.Location) moment {
	return moment{Time: firstInstant(year, month, 1, zone), end: firstInstant(year, month+1, 1, zone)}
}

// on puts a clock time on the day that is a number of days after the day of other.
func (m moment) on(other time.Time, days int) time.Time {
	return time.Date(other.Year(), other.Month(), other.Day()+days, m.Hour(), m.Minute(), m.Second(), 0, other.Location())
}

// lastBefore returns the last time, at or before other, at which the clock showed m. Any other moment is returned as it is.
func (m moment) lastBefore(other time.Time) time.Time {
	switch {
	case !m.isClock:
		return m.Time
	case m.on(other, 0).After(other):
		return m.on(other, -1)
	}
	return m.on(other, 0)
}

// firstAfter returns the first time, at or after other, at which the clock shows m.
func (m moment) firstAfter(other time.Time) time.Time {
	if m.on(other, 0).Before(other) {
		return m.on(other, 1)
	}
	return m.on(other, 0)
}
