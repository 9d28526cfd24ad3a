package timespec

import "time"

// StartOfDay returns when a day begins in t's zone. The day is daysLater days after that of t.
func StartOfDay(t time.Time, daysLater int) time.Time {
	return firstInstant(t.Year(), t.Month(), t.Day()+daysLater, t.Location())
}

// firstInstant returns when a day begins, which is not always at midnight.
func firstInstant(year int, month time.Month, day int, zone *time.Location) time.Time {
	midnight := time.Date(year, month, day, 0, 0, 0, 0, zone)
	// Where summer time skips midnight, as in Chile, time.Date may answer with the evening before.
	if midnight.Hour() > 12 {
		_, change := midnight.ZoneBounds()
		return change
	}
	return midnight
}
