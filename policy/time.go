package policy

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// nameBesideOffset matches the name of a zone that stands beside an offset, as in "UTC+2" or "+0100 CET". Its groups keep the offset.
	nameBesideOffset = regexp.MustCompile(`(?:UTC|GMT) ?([-+]\d)|([-+]\d{4}) [A-Z]{3,5}$`)
	// zoneSpace matches the zone, and a year after it, with the space that may come before the zone.
	zoneSpace = regexp.MustCompile(` ?(Z|[-+]\d[\d:]*)( \d{4})?$`)

	// utcAsZ knows the only names that mean the same everywhere. Others, such as CST, do not.
	utcAsZ = strings.NewReplacer("UTC", "Z", "GMT", "Z")

	// timeLayouts have their zone at the @. None leaves the order of day and month in doubt.
	timeLayouts = []string{
		"2006-1-2T15:04:05@", "2006-1-2T15:04@", "2006-1-2 15:04:05@", "2006-1-2 15:04@", "2006/1/2 15:04:05@", "2006/1/2 15:04@",
		"20060102T150405@", "20060102T1504@", "Mon, 2 Jan 2006 15:04:05@", "2 Jan 2006 15:04:05@", "2 Jan 2006 15:04@",
		"Mon Jan 2 15:04:05@ 2006", "Mon 2006-01-02 15:04:05@",
	}
)

// ParseTime reads a time with its zone, as RFC 3339 has it or as programs commonly print it, such as
// "2030-01-31 18:00:00+00" or "Thu Jan 31 18:00:00 UTC 2030". It refuses a time with no zone.
func ParseTime(text string) (time.Time, error) {
	plain := strings.Join(strings.Fields(text), " ")
	plain = strings.ToUpper(plain)
	plain = nameBesideOffset.ReplaceAllString(plain, "$1$2")
	plain = utcAsZ.Replace(plain)
	plain = zoneSpace.ReplaceAllString(plain, "$1$2")

	for _, layout := range timeLayouts {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
			withZone := strings.Replace(layout, "@", zone, 1)
			if moment, err := time.Parse(withZone, plain); err == nil {
				return moment, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf(`give a time with its zone, such as "2030-01-31T18:00:00Z", not %.40q`, text)
}
