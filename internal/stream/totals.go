package stream

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"qpacer/rdma"
	"qpacer/wire"
)

// MaxTotals is how many lines a host's Totals may have.
const MaxTotals = 2048

// Totals is all that a host's QPs have sent since its agent began to count. No figure in it ever falls, so a
// server that has missed some reports, or gets one twice, still learns exactly what is new.
type Totals struct {
	// ID names the count. An agent that has lost its state begins another.
	ID string `cbor:"1,keyasint"`
	// Clock is how long the count had run when these totals were read. An agent sends totals as soon as it has read
	// them or never, so their arrival dates them.
	Clock time.Duration `cbor:"2,keyasint"`
	// Interval is how often the agent reads them.
	Interval time.Duration `cbor:"3,keyasint"`
	// Resumed is the Clock at which the present agent took the count over from an earlier one, or 0.
	Resumed time.Duration `cbor:"20,keyasint,omitempty"`
	// Lines are in the order of Subject.Compare.
	Lines []Total `cbor:"4,keyasint,omitempty"`
	// Ended are former lines of which this stream has not yet been told.
	Ended []EndedTotal `cbor:"5,keyasint,omitempty"`
	// TxBytes is what all tenants have sent, in present lines and in former ones. It wraps, and is nil from an earlier release.
	TxBytes *uint64 `cbor:"6,keyasint,omitempty"`
}

// Subject is one tenant's QPs: all of them, or with a Policy those that it governs.
type Subject struct {
	Tenant string `cbor:"1,keyasint,omitempty"`
	Policy string `cbor:"2,keyasint,omitempty"`
}

// Compare orders subjects by tenant, then by policy.
func (s Subject) Compare(other Subject) int {
	return cmp.Or(strings.Compare(s.Tenant, other.Tenant), strings.Compare(s.Policy, other.Policy))
}

// Total is the running total of one subject.
type Total struct {
	Subject
	// Since is the Clock when the line began. A line that is dropped and begun again has a later one.
	Since time.Duration `cbor:"3,keyasint,omitempty"`
	// EstimatedBytes is the part of TxBytes that comes from packet counts. Both wrap.
	TxBytes        uint64 `cbor:"4,keyasint,omitempty"`
	EstimatedBytes uint64 `cbor:"5,keyasint,omitempty"`
	// OutsideBytes is the part of TxBytes from QPs that had no policy's limit. It wraps too.
	OutsideBytes uint64 `cbor:"20,keyasint,omitempty"`
	// LimitKbps is the sum of the QPs' limits, when they last had any.
	LimitKbps rdma.Kbps `cbor:"6,keyasint,omitempty"`
	// The time for which some QP was measured, had a policy's limit, and sent all that its limit allows.
	Measured Stint `cbor:"7,keyasint"`
	Capped   Stint `cbor:"8,keyasint"`
	Held     Stint `cbor:"9,keyasint"`
}

// Stint is the total time for which some condition has held, and whether it holds now.
type Stint struct {
	_       struct{} `cbor:",toarray"`
	Time    time.Duration
	Ongoing bool
}

// Check accepts totals that are safe to store and to show. They may be nil.
func (t *Totals) Check() error {
	switch {
	case t == nil:
		return nil
	case t.ID == "" || !isWord(t.ID) || !isTime(t.Clock) || !isTime(t.Interval):
		return errors.New("the totals have no valid id or time")
	case len(t.Lines) > MaxTotals:
		return fmt.Errorf("a host may have %d totals at most", MaxTotals)
	}

	for i := range t.Lines {
		if err := t.Lines[i].check(); err != nil {
			return err
		}
		if i > 0 && t.Lines[i-1].Compare(t.Lines[i].Subject) >= 0 {
			return errors.New("the totals are out of order")
		}
	}
	return t.checkEnded()
}

func (line *Total) check() error {
	validTenant := isWord(line.Tenant) || line.Tenant == wire.OtherTenants
	switch {
	case !validTenant || !isPolicyName(line.Policy):
		return errors.New("a total has no valid tenant or policy")
	case !isTime(line.Measured.Time) || !isTime(line.Capped.Time) || !isTime(line.Held.Time):
		return errors.New("a total's time is out of range")
	}
	return nil
}

func isTime(d time.Duration) bool {
	const century = 100 * 365 * 24 * time.Hour
	return d >= 0 && d < century
}
