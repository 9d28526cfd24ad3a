package stream

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// MaxEnded is how many ended lines a host keeps.
const MaxEnded = 256

// EndedTotal is a line that had stopped growing, and has been dropped from a host's Totals. A database that
// is restored may yet lack its bytes.
type EndedTotal struct {
	Total Total `cbor:"1,keyasint"`
	// Until is the Totals.Clock at which the line last grew.
	Until time.Duration `cbor:"2,keyasint"`
}

// Replacing returns totals that stand for both t and earlier ones that were never stored. Only the ended lines of
// the earlier totals need carrying over, as all else is cumulative. Either argument may be nil.
func (t *Totals) Replacing(earlier *Totals) *Totals {
	if t == nil {
		return earlier
	}

	if earlier == nil || earlier.ID != t.ID || len(earlier.Ended) == 0 {
		return t
	}
	// A new stream tells of the same lines again.
	repeated := make(map[EndedTotal]bool, len(t.Ended))
	for _, line := range t.Ended {
		repeated[line] = true
	}

	both := *t
	both.Ended = slices.DeleteFunc(slices.Clone(earlier.Ended), func(line EndedTotal) bool { return repeated[line] })
	both.Ended = NewestEnded(append(both.Ended, t.Ended...))
	return &both
}

// NewestEnded returns the last MaxEnded of some lines, which are ordered from oldest to newest.
func NewestEnded(lines []EndedTotal) []EndedTotal { return lines[max(len(lines)-MaxEnded, 0):] }

func (t *Totals) checkEnded() error {
	if len(t.Ended) > MaxEnded {
		return fmt.Errorf("a host may have %d ended totals at most", MaxEnded)
	}
	for i := range t.Ended {
		line := &t.Ended[i]
		if !isTime(line.Until) || !isTime(line.Total.Since) {
			return errors.New("an ended total's time is out of range")
		}
		if err := line.Total.check(); err != nil {
			return err
		}
	}
	return nil
}
