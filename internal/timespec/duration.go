// Package timespec reads durations, times and ranges of time as people type them. Flags, files, the API and
// the dashboard all use it, so what one of them takes or writes, the others take too.
//
// Start with ParseDuration and ParsePeriod. The caller passes in the present time, and any goroutine may call.
package timespec

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// Day is the unit d. A day of the calendar may be longer or shorter: see StartOfDay.
const Day = 24 * time.Hour

// unit is a multiple of a unit that time.ParseDuration knows: a day is 24 of "h".
type unit struct {
	count int64
	of    string
}

// units has each unit under every one of its spellings.
var units = func() map[string]unit {
	byName := map[string]unit{}
	for names, u := range map[string]unit{
		"ns":                        {1, "ns"},
		"us µs μs":                  {1, "us"},
		"ms":                        {1, "ms"},
		"s sec secs second seconds": {1, "s"},
		"m min mins minute minutes": {1, "m"},
		"h hr hrs hour hours":       {1, "h"},
		"d day days":                {24, "h"},
		"w week weeks":              {7 * 24, "h"},
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = u
		}
	}
	return byName
}()

// firstTerm is a number and its unit.
var firstTerm = regexp.MustCompile(`^([\d.]+) ?(\pL+) ?`)

// ParseDuration reads numbers with their units, such as "90s", "1d12h" or "2 h 30 min". None is negative.
func ParseDuration(text string) (time.Duration, error) {
	refused := fmt.Errorf(`%.40q is not a duration: write it as "90s", "30m", "2h", "7d" or "2w"`, text)
	rest := strings.ToLower(singleSpaced(text))
	rest = strings.TrimPrefix(rest, "+")
	if rest == "0" {
		return 0, nil
	}

	var total time.Duration
	for {
		term := firstTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, refused
		}
		u, known := units[term[2]]
		if !known {
			return 0, refused
		}
		length, err := time.ParseDuration(term[1] + u.of)
		overflows := length > (math.MaxInt64-total)/time.Duration(u.count)
		if err != nil || overflows {
			return 0, refused
		}
		total += length * time.Duration(u.count)

		rest = rest[len(term[0]):]
		if rest == "" {
			return total, nil
		}
	}
}

// singleSpaced also replaces the no-break spaces of text that was copied from a page.
func singleSpaced(text string) string { return strings.Join(strings.Fields(text), " ") }
