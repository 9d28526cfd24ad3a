package web

import (
	"fmt"
	"html/template"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"qpacer/internal/timespec"
	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// english puts commas into large numbers.
var english = message.NewPrinter(language.English)

// formats are the templates' functions. All return plain text, which html/template escapes.
var formats = template.FuncMap{
	"number":          english.Sprint,
	"count":           count,
	"rate":            func(rate rdma.Kbps) string { return spaced(rate.Rounded()) },
	"exact":           func(rate rdma.Kbps) string { return spaced(rate.String()) },
	"brief":           func(rate rdma.Kbps) string { return spaced(rate.Brief()) },
	"spaced":          spaced,
	"facts":           facts,
	"shares":          policy.SpellShares,
	"tenantOf":        policy.TenantOf,
	"per":             wording.Scope,
	"sharing":         wording.Sharing,
	"scopes":          func() []wording.ScopeWords { return wording.Scopes },
	"relative":        func(t time.Time) string { return relative(time.Until(t)) },
	"instant":         func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"clock":           func(t time.Time) string { return timespec.SpellUTC(t, time.Now()) },
	"sentence":        sentence,
	"problemSentence": problemSentence,
	"outcomeSentence": outcomeSentence,
	"join":            rdma.Join[rdma.QPType],
	"bytes":           func(n uint64) string { return spaced(rdma.SpellBytes(n)) },
	"seconds":         lasting,
	"tenant":          tenantName,
	"share":           func(part, whole uint64) bar { return newBar(rdma.Kbps(part), 0, rdma.Kbps(whole)) },
	"eventKinds":      func() []wire.EventKind { return wire.EventKinds },
	"bar":             newBar,
	"statuses":        func() []policy.Status { return append(slices.Clip(policy.QPStatuses), policy.Overridden) },
	"findingCodes":    func() []wire.FindingCode { return wire.FindingCodes },
	"severities":      func() []wire.Severity { return wire.Severities },
	"byStatus":        func(qps policy.Counts) iter.Seq2[policy.Status, int] { return qps.All },

	// A template follows a pointer only to pass it to a function that takes the value.
	"isTrue": func(flag bool) bool { return flag },
	"kbps":   func(rate rdma.Kbps) uint64 { return uint64(rate) },
	"uint32": func(n uint32) uint32 { return n },
	"uint64": func(n uint64) uint64 { return n },
}

// count spells a number with its noun: "1 host", "1,024 hosts".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return english.Sprintf("%d %s", n, noun)
}

// spaced sets a rate's unit apart from its number.
func spaced(rate string) string {
	if unit := strings.IndexFunc(rate, unicode.IsLetter); unit > 0 {
		return rate[:unit] + "\u00a0" + rate[unit:]
	}
	return rate
}

// relative spells a time by how far ahead it is.
func relative(ahead time.Duration) string {
	if ahead > 0 {
		return "in " + spellDuration(ahead)
	}
	return spellDuration(-ahead) + " ago"
}

// lasting spells a measured time. Below an hour it keeps the seconds, which spellDuration would round away.
func lasting(seconds float64) string {
	d := max(time.Duration(seconds*float64(time.Second)).Round(time.Second), time.Second)
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return strings.TrimSuffix(fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second), " 0 s")
	}
	return spellDuration(d)
}

// spellDuration rounds to the minute from a minute on, and to the hour from two days on.
func spellDuration(d time.Duration) string {
	span := d.Round(time.Minute)
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case span < time.Hour:
		return fmt.Sprintf("%d min", span/time.Minute)
	case span < 48*time.Hour:
		return strings.TrimSuffix(fmt.Sprintf("%d h %d min", span/time.Hour, span%time.Hour/time.Minute), " 0 min")
	default:
		span = d.Round(time.Hour)
		return strings.TrimSuffix(fmt.Sprintf("%d days %d h", span/day, span%day/time.Hour), " 0 h")
	}
}

// bar draws a rate against its limit, as percentages of a scale that a table's rows share.
type bar struct{ Used, Limit string }

func newBar(used, limit, scale rdma.Kbps) bar {
	percent := func(rate rdma.Kbps) string {
		return fmt.Sprintf("%.1f%%", 100*min(1, float64(rate)/float64(max(scale, 1))))
	}
	b := bar{Used: percent(used)}
	if limit != 0 && limit <= scale {
		b.Limit = percent(limit)
	}
	return b
}
