package timespec

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestParseDuration(t *testing.T) {
	for want, texts := range map[time.Duration][]string{
		0:                       {"0", "0s"},
		1500 * time.Microsecond: {"1.5ms", "1500µs", "1ms500us"},
		150 * time.Second:       {"2m30s", "2 min 30 s", "2.5 minutes", "150 sec"},
		2 * time.Hour:           {"2h", "2 h", "2\u00a0h", " 2H\r\n", "+2h", "2 hours", "1 h 60 min"},
		36 * time.Hour:          {"1d12h", "1.5d", "1 day 12 hrs"},
		14 * Day:                {"2w", "14 d", "14 days", "1w7d"},
	} {
		for _, text := range texts {
			if got, err := ParseDuration(text); err != nil || got != want {
				t.Errorf("%q gives %v (%v), want %v", text, got, err, want)
			}
		}
	}
	for _, text := range []string{"", "2", "h", "-1h", "1h-5m", "1 5m", "1h30", "1,5h", "1.2.3h", ".h", "1mo", "1y", "2:30", "99999w", "2562047h1w"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q gives %v, want it refused", text, got)
		}
	}
}

func TestParsePeriod(t *testing.T) {
	now := time.Date(2030, 1, 31, 4, 0, 0, 0, time.FixedZone("", 2*3600))
	spell := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.In(now.Location()).Format("Jan 2 15:04")
	}
	for _, c := range []struct{ from, to, want string }{
		{"", "", ".."},
		{"2h", "", "Jan 31 02:00.."},
		{"1 w", "", "Jan 24 04:00.."},
		{" 1D 12H ago", "NOW", "Jan 29 16:00..Jan 31 04:00"},
		{"-90m", "30m", "Jan 31 02:30..Jan 31 03:30"},
		{"03:10", "", "Jan 31 03:10.."},
		{"5:00", "", "Jan 30 05:00.."},
		{"10pm", "06:00", "Jan 30 22:00..Jan 31 06:00"},
		{"", "23:30", "..Jan 30 23:30"},
		{"03:10", "2030-01-20 12:00", "Jan 20 03:10..Jan 20 12:00"},
		{"2030/01/20", "6:00", "Jan 20 00:00..Jan 20 06:00"},
		{"2030-01-20t10:00:00z", "", "Jan 20 12:00.."},
		{"2030-01-20T15:30:00+05:30", "2030-01-20T16:30:00 05:30", "Jan 20 12:00..Jan 20 13:00"},
		{"2030-01-20 10:00", "", "Jan 20 10:00.."},
		{"Dec 31 21:00:00 UTC", "Jan 20 10:00 UTC", "Dec 31 23:00..Jan 20 12:00"},
		{"today", "", "Jan 31 00:00.."},
		{"Yesterday", "yesterday", "Jan 30 00:00..Jan 31 00:00"},
		{"2030-01-31", "2030-01-31", "Jan 31 00:00..Feb 1 00:00"},
		{"22:00", "today", "Jan 30 22:00..Feb 1 00:00"},
		{"2029-12", "2029-12", "Dec 1 00:00..Jan 1 00:00"},
		{"1h", "2h", "error"},
		{"03:00", "2030-01-31 02:00", "Jan 30 03:00..Jan 31 02:00"},
		{"2031-01-01", "", "error"},
		{"25:00", "", "error"},
		{"01/02/2030", "", "error"},
		{"12", "", "error"},
	} {
		period, err := ParsePeriod(c.from, c.to, now)
		got := spell(period.From) + ".." + spell(period.To)
		if err != nil {
			got = "error"
		}
		if got != c.want {
			t.Errorf("from %q to %q gives %s (%v), want %s", c.from, c.to, got, err, c.want)
		}
	}
}

func TestATimeThatAPageWritesIsReadBack(t *testing.T) {
	now := time.Date(2030, 1, 31, 4, 0, 0, 0, time.UTC)
	for days := -2500; days < 400; days++ {
		want := now.AddDate(0, 0, days)
		text := SpellUTC(want, now)
		period, err := ParsePeriod("", text, now)
		if err != nil || !period.To.Equal(want) {
			t.Fatalf("%v is written as %q, and read as %v (%v)", want, text, period.To, err)
		}
	}
	if got := SpellUTC(now.AddDate(0, -2, -1), now); got != "Nov 30 04:00:00 UTC" {
		t.Errorf("a recent time is written as %q", got)
	}
}

func TestDaysFollowSummerTime(t *testing.T) {
	for _, c := range []struct {
		zone, day, begins string
		length            time.Duration
	}{
		{"America/Denver", "2024-03-10", "2024-03-10T00:00:00-07:00", 23 * time.Hour},
		{"America/Denver", "2024-11-03", "2024-11-03T00:00:00-06:00", 25 * time.Hour},
		{"America/Santiago", "2024-09-07", "2024-09-07T00:00:00-04:00", 24 * time.Hour},
		{"America/Santiago", "2024-09-08", "2024-09-08T01:00:00-03:00", 23 * time.Hour},
		{"Asia/Beirut", "2024-03-31", "2024-03-31T01:00:00+03:00", 23 * time.Hour},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		p, err := ParsePeriod(c.day, c.day, time.Date(2030, 1, 1, 0, 0, 0, 0, zone))
		if err != nil || p.From.Format(time.RFC3339) != c.begins || p.To.Sub(p.From) != c.length {
			t.Errorf("%s in %s is %v (%v), want %v from %s", c.day, c.zone, p, err, c.length, c.begins)
		}
	}
}
