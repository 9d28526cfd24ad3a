package core

import (
	"slices"
	"time"
	"unique"

	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/stream"
)

// savedTotals is the third part of the saved state. It must be stored durably before totals are sent, so that they never fall.
type savedTotals struct {
	Version int            `cbor:"1,keyasint"`
	ID      string         `cbor:"2,keyasint"`
	Clock   time.Duration  `cbor:"3,keyasint"`
	At      uptime.Instant `cbor:"4,keyasint"`
	Lines   []stream.Total `cbor:"5,keyasint,omitempty"`
	// Devices are those that have been counted. Their tallies do not outlast the boot.
	Devices map[string]savedCounting `cbor:"6,keyasint,omitempty"`
	// Ended and EndedBytes are as endedLines has them.
	Ended      []stream.EndedTotal `cbor:"7,keyasint,omitempty"`
	EndedBytes uint64              `cbor:"8,keyasint,omitempty"`
}

// savedCounting is what is saved of one device's counter.
type savedCounting struct {
	CountedAt time.Duration  `cbor:"1,keyasint"`
	Groups    []savedTallies `cbor:"2,keyasint,omitempty"`
}

// savedTallies is the tallies that have the same payers.
type savedTallies struct {
	Tenant   string       `cbor:"1,keyasint,omitempty"`
	Policies string       `cbor:"2,keyasint,omitempty"`
	Holder   string       `cbor:"3,keyasint,omitempty"`
	QPs      []savedTally `cbor:"4,keyasint"`
}

// savedTally is one QP's tally. It is stored as an array, so the fields keep their order.
type savedTally struct {
	_                    struct{} `cbor:",toarray"`
	QPN                  uint32
	Birth, Counted, Last uint64
	At                   time.Duration
	Limit                uint32
	Flags                tallyFlags
}

// TotalsRevision grows when SaveTotals has something new.
func (h *Host) TotalsRevision() uint64 { return h.totals.rounds }

// SaveTotals returns the running totals, with how much of each QP's bytes they hold.
func (h *Host) SaveTotals(now uptime.Instant) []byte {
	t := &h.totals
	saved := savedTotals{Version: savedVersion, ID: t.id, At: now, Ended: t.ended.newest, EndedBytes: t.ended.txBytes, Devices: map[string]savedCounting{}}
	if t.started {
		saved.Clock = now.Elapsed - t.origin
	}
	for _, l := range t.lines {
		total := l.Total
		total.Measured.Time = l.measured.before + l.measured.sum
		total.Capped.Time = l.capped.before + l.capped.sum
		total.Held.Time = l.held.before + l.held.sum
		saved.Lines = append(saved.Lines, total)
	}
	slices.SortFunc(saved.Lines, func(a, b stream.Total) int { return a.Compare(b.Subject) })
	for _, d := range h.devices {
		if d.counter.countedAt != 0 {
			saved.Devices[d.description.Name] = savedCounting{d.counter.countedAt, d.counter.savedTallies(d.qps)}
		}
	}
	return stream.Encode(saved)
}

func (c *counter) savedTallies(qps qpList) (groups []savedTallies) {
	index := map[unique.Handle[payers]]int{}
	add := func(key Key, t *tally) {
		at, known := index[t.payers]
		if !known {
			p := t.payers.Value()
			at = len(groups)
			index[t.payers] = len(groups)
			groups = append(groups, savedTallies{Tenant: p.tenant, Policies: p.policies, Holder: p.holder})
		}
		groups[at].QPs = append(groups[at].QPs, savedTally{
			QPN: key.QPN, Birth: key.Birth, Counted: t.counted, Last: t.last, At: t.at, Limit: t.limit, Flags: t.flags &^ frozen,
		})
	}
	for _, q := range qps {
		if c.departed[q.key()] == nil {
			c.file(q)
			add(q.key(), &q.tally)
		}
	}
	for key, gone := range c.departed {
		add(key, &gone.tally)
	}
	return groups
}

// RestoreTotals lets a new host go on with its predecessor's totals, after RestoreHoldings. Without it the host begins new ones.
func (h *Host) RestoreTotals(now uptime.Instant, data []byte) error {
	saved, err := stream.Decode[savedTotals](data)
	if err != nil {
		return err
	} else if saved.Version != savedVersion {
		return errLaterRelease
	}
	restored := &stream.Totals{ID: saved.ID, Clock: saved.Clock + now.Since(saved.At), Lines: saved.Lines, Ended: saved.Ended}
	if err := restored.Check(); err != nil {
		return err
	}
	t := &h.totals
	t.id = saved.ID
	t.started = true
	t.origin = now.Elapsed - restored.Clock
	t.published = restored
	t.resumed = restored.Clock
	t.ended = endedLines{newest: saved.Ended, count: len(saved.Ended), txBytes: saved.EndedBytes}
	for _, total := range saved.Lines {
		t.lines[total.Subject] = &line{
			Total:    total,
			growing:  true,
			measured: coverage{before: total.Measured.Time},
			capped:   coverage{before: total.Capped.Time},
			held:     coverage{before: total.Held.Time},
		}
	}
	for name, counting := range saved.Devices {
		if d := h.device(name); d != nil && saved.At.Boot == now.Boot {
			d.counter.restore(d.qps, now.Elapsed, counting)
		}
	}
	return nil
}

func (c *counter) restore(qps qpList, now time.Duration, saved savedCounting) {
	c.countedAt = saved.CountedAt
	for _, q := range qps {
		q.tally = tally{} // one that has no saved tally was born since
	}
	for _, group := range saved.Groups {
		who := unique.Make(payers{group.Tenant, group.Policies, group.Holder})
		for _, q := range group.QPs {
			t := tally{counted: q.Counted, last: q.Last, at: q.At, payers: who, limit: q.Limit, flags: q.Flags}
			if t.flags&guessed != 0 {
				t.last = 0
				t.at = now // nobody estimated meanwhile
			}
			c.departed[Key{q.QPN, q.Birth}] = &departed{tally: t, until: now}
		}
	}
}
