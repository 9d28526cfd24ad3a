package core

import (
	"time"
	"unique"
)

// payers says which running totals a QP's bytes go to.
type payers struct {
	tenant string
	// policies govern the QP, and are separated by commas: its cap or exemption, and the budgets that it draws on.
	policies string
	// holder is the one whose limit it has, or "".
	holder string
}

// tally follows one QP's bytes into the running totals. payers and limit are as of the bytes not yet counted.
type tally struct {
	// counted is all of the QP's bytes that the totals have, and last its count at the last reading. They
	// differ because an estimate starts from 0 with each agent, where a true count goes on.
	counted, last uint64
	// at is when it was last counted or first seen, as uptime.Instant.Elapsed gives it. It is 0 until Decide.
	at     time.Duration
	payers unique.Handle[payers]
	// part is what the QP adds to a sum of limits, where that is less than limit as it shares its shaper. Otherwise it is 0.
	limit, part uint32
	flags       tallyFlags
}

// tallyFlags are saved, so they keep their values.
type tallyFlags uint8

const (
	// begun: the QP has been counted. guessed: its last count was an estimate.
	begun tallyFlags = 1 << iota
	guessed
	// inherited: it is older than the totals, so its first true count is of bytes that are not theirs.
	inherited
	// frozen: its policies have changed since the last reading, and payers and limit are those from before.
	frozen
	// misfiled: payers must be worked out again.
	misfiled
)

// Ended is the last byte count of a QP that is gone.
type Ended struct {
	Key
	Tx        uint64
	Estimated bool
}

func (e Ended) counted() counted { return counted{tx: e.Tx, estimate: e.Estimated} }

// counted is what one reading adds to a tally.
type counted struct {
	tx       uint64
	estimate bool
	// excess is how many bytes more the QP's limit has counted than tx has grown by. Its policies go by that.
	excess int64
	// waited is for how long work has waited for the QP's bucket since the last count.
	waited time.Duration
}

// take returns the bytes that a count adds to the totals, and false if it only says where they start.
func (t *tally) take(tx uint64, estimate bool) (sent uint64, measured bool) {
	was := t.flags
	t.flags = was&^guessed | begun
	if estimate {
		t.flags |= guessed
	}
	switch {
	// The first true count of a QP that is older than the totals only says where its bytes start.
	case was&inherited != 0 && !estimate:
		t.counted = tx
		t.flags &^= inherited
	case was&begun == 0:
		measured = was&inherited == 0
		if measured {
			sent = tx
		}
	case was&guessed == 0 && estimate: // the estimate goes on from here
	case estimate && tx >= t.last:
		sent = tx - t.last
		measured = true
	// A true count also makes up for what earlier estimates missed.
	case !estimate && (was&guessed != 0 || tx >= t.last):
		sent = tx - min(t.counted, tx)
		measured = true
	default: // the count has started again
		sent = tx
		measured = true
		if !estimate {
			t.counted = 0
		}
	}
	t.last = tx
	t.counted = t.counted + sent
	return sent, measured
}
