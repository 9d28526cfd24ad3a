package core

import (
	"cmp"
	"slices"

	"qpacer/internal/stream"
)

// keptReports is how many times a line that has stopped growing is sent before it ends. No server
// acknowledges totals, so this is how long they have to store it.
const keptReports = 360

// keptReportsIfFull holds instead while there is no room for a new tenant's line.
const keptReportsIfFull = 2

// endedLines are what is left of the lines that have been dropped from the totals. A restore can take the database
// back to before they were stored, and closes every stream. So each stream is told of them once.
type endedLines struct {
	// newest are the last to have ended, the oldest of them first.
	newest []stream.EndedTotal
	// count is how many this agent has known of.
	count int
	// txBytes is what the tenants sent in all that have ever ended. It wraps.
	txBytes uint64
}

// after returns those that have ended since the count was so high.
func (e *endedLines) after(count int) []stream.EndedTotal {
	return e.newest[max(len(e.newest)-(e.count-count), 0):]
}

// endIdleLines notes that every line has been sent once more, and ends those that have long stopped growing.
func (t *totals) endIdleLines() {
	kept := keptReports
	if len(t.lines) >= stream.MaxTotals/2 {
		kept = keptReportsIfFull
	}
	var idle []stream.EndedTotal
	for subject, l := range t.lines {
		l.reports++
		if l.reports <= kept {
			continue
		}
		delete(t.lines, subject)
		if l.TxBytes != 0 {
			idle = append(idle, stream.EndedTotal{Total: l.Total, Until: l.grewAt})
		}
		if l.Policy == "" {
			t.ended.txBytes += l.TxBytes
		}
	}
	if len(idle) == 0 {
		return
	}
	// If they do not all fit, the heaviest stay.
	slices.SortFunc(idle, func(a, b stream.EndedTotal) int { return cmp.Compare(a.Total.TxBytes, b.Total.TxBytes) })
	t.ended.newest = stream.NewestEnded(slices.Concat(t.ended.newest, idle))
	t.ended.count += len(idle)
}
