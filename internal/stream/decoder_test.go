package stream

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"qpacer/policy"
)

// tableOfOne encodes a table with a single QP.
func tableOfOne(qpn uint32) []byte {
	group := QPGroup{QPNs: QPNs{qpn, 1}}
	group.Shaper.Status = policy.Unmanaged
	return Encode(QPTable{Groups: []QPGroup{group}})
}

func TestCallersWithTheSameBytesGetTheSameTable(t *testing.T) {
	d := NewDecoder()
	tables := make([]*QPTable, 16)
	var callers sync.WaitGroup
	for i := range tables {
		callers.Go(func() { tables[i] = must(d.Table(tableOfOne(2))) })
	}
	callers.Wait()
	runtime.GC()

	reported := must(d.ReportedTable(tableOfOne(2)))
	for i, table := range tables {
		if table != reported {
			t.Errorf("caller %d has a table of its own", i)
		}
	}
	if other := must(d.Table(tableOfOne(3))); other.Find(3) == nil {
		t.Error("other bytes gave the same table")
	}
}

func TestADecoderForgetsWhatNobodyHolds(t *testing.T) {
	d := NewDecoder()
	held := must(d.Roster(Encode(Roster{})))
	for qpn := range uint32(1000) {
		must(d.Table(tableOfOne(qpn)))
	}
	if _, err := d.Table([]byte("not a table")); err == nil {
		t.Error("bytes that are no table were accepted")
	}

	deadline := time.Now().Add(time.Minute)
	for d.Len() > 1 {
		if time.Now().After(deadline) {
			t.Fatalf("%d values are remembered, and one is held", d.Len())
		}
		runtime.GC()
	}
	if must(d.Roster(Encode(Roster{}))) != held {
		t.Error("the roster that is held was forgotten")
	}
}
