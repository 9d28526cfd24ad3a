package stream

import (
	"encoding/binary"
	"errors"
	"iter"
	"sort"

	"qpacer/rdma"
)

// Traffic is the rates of a device's QPs over one report interval. It is a record for each, in the
// order of their numbers: the number, tx kbps and rx kbps, each 32 bits and little-endian. Sums over a
// million QPs read it as it is stored, with nothing to decode.
//
// The few QPs that have ReadRates have a second record with those. They come last, as readsFlag is added to their numbers.
type Traffic []byte

// TrafficRecordBytes is the size of one QP's record.
const TrafficRecordBytes = 12

// NewTraffic returns an empty Traffic with room for so many QPs.
func NewTraffic(qps int) Traffic { return make(Traffic, 0, qps*TrafficRecordBytes) }

// Append adds a QP whose number is above all others.
func (t Traffic) Append(qpn uint32, tx, rx rdma.Kbps) Traffic {
	for _, field := range [...]uint32{qpn, uint32(min(tx, rdma.MaxQPRate)), uint32(min(rx, rdma.MaxQPRate))} {
		t = binary.LittleEndian.AppendUint32(t, field)
	}
	return t
}

// ReadRates are the rates of a QP's rdma.ReadBytes. For a QP that has none, both are its tx.
type ReadRates struct{ Out, Usage rdma.Kbps }

// readsFlag is above every QP's number.
const readsFlag = 1 << 31

// AppendReads adds a QP's ReadRates. They follow all that Append adds, and are in order too.
func (t Traffic) AppendReads(qpn uint32, rates ReadRates) Traffic {
	return t.Append(qpn|readsFlag, rates.Out, rates.Usage)
}

// ReadsOf returns one QP's ReadRates.
func (t Traffic) ReadsOf(qpn uint32) ReadRates {
	if out, usage, found := t.Of(qpn | readsFlag); found {
		return ReadRates{out, usage}
	}
	tx, _, _ := t.Of(qpn)
	return ReadRates{tx, tx}
}

// SumReads adds up the ReadRates of some QPs, given the sum of their tx.
func (t Traffic) SumReads(qpns QPNs, sumOfTx rdma.Kbps) ReadRates {
	sum := ReadRates{sumOfTx, sumOfTx}
	hasReads := len(t) > 0 && t[len(t)-TrafficRecordBytes:].qpn() >= readsFlag
	if !hasReads {
		return sum
	}

	reads := t.from(readsFlag)
	for qpn := range qpns.All {
		if out, usage, found := reads.Of(qpn | readsFlag); found {
			tx, _, _ := t.Of(qpn)
			sum.Out = sum.Out - tx + out
			sum.Usage = sum.Usage - tx + usage
		}
	}
	return sum
}

// qpn and rates read the first record.
func (t Traffic) qpn() uint32 { return binary.LittleEndian.Uint32(t) }

func (t Traffic) rates() (tx, rx rdma.Kbps) {
	return rdma.Kbps(binary.LittleEndian.Uint32(t[4:])), rdma.Kbps(binary.LittleEndian.Uint32(t[8:]))
}

// from returns the records at or above a number.
func (t Traffic) from(qpn uint32) Traffic {
	records := len(t) / TrafficRecordBytes
	first := sort.Search(records, func(i int) bool { return t[i*TrafficRecordBytes:].qpn() >= qpn })
	return t[first*TrafficRecordBytes:]
}

// Of returns one QP's rates, and false if it was not measured.
func (t Traffic) Of(qpn uint32) (tx, rx rdma.Kbps, measured bool) {
	t = t.from(qpn)
	if len(t) == 0 || t.qpn() != qpn {
		return 0, 0, false
	}
	tx, rx = t.rates()
	return tx, rx, true
}

// Among yields the tx and rx of each of these QPs that was measured.
func (t Traffic) Among(qpns QPNs) iter.Seq2[rdma.Kbps, rdma.Kbps] {
	return func(yield func(tx, rx rdma.Kbps) bool) {
		for j := 1; j < len(qpns); j += 2 {
			first := qpns[j-1]
			count := qpns[j]
			t = t.from(first)
			for ; len(t) > 0 && t.qpn()-first < count; t = t[TrafficRecordBytes:] {
				if !yield(t.rates()) {
					return
				}
			}
		}
	}
}

// Sum adds up the rates of these QPs, and counts how many of them were measured.
func (t Traffic) Sum(qpns QPNs) (tx, rx rdma.Kbps, measured int) {
	for sent, received := range t.Among(qpns) {
		tx += sent
		rx += received
		measured++
	}
	return tx, rx, measured
}

// OnLink yields what each QP sends out over its link, and what it receives.
func (t Traffic) OnLink(yield func(out, in rdma.Kbps) bool) {
	reads := t.from(readsFlag)
	for ; len(t) > 0 && t.qpn() < readsFlag; t = t[TrafficRecordBytes:] {
		out, in := t.rates()
		if leaves, _, found := reads.Of(t.qpn() | readsFlag); found {
			out = leaves
		}
		if !yield(out, in) {
			return
		}
	}
}

// Only returns the records of some QPs, which must be in order.
func (t Traffic) Only(runs []Run) (kept Traffic) {
	for _, flag := range [...]uint32{0, readsFlag} {
		for _, run := range runs {
			first := t.from(run.First | flag)
			beyond := t.from((run.First + run.Count) | flag)
			kept = append(kept, first[:len(first)-len(beyond)]...)
		}
	}
	return kept
}

// Sending reports whether any QP transmitted.
func (t Traffic) Sending() bool {
	tx, _, _ := t.Sum(QPNs{0, maxQPN + 1})
	return tx > 0
}

func (t Traffic) check() error {
	if len(t)%TrafficRecordBytes != 0 || len(t) > 2*MaxQPsPerDevice*TrafficRecordBytes {
		return errors.New("its traffic is cut short, or has too many QPs")
	}
	for ; len(t) > TrafficRecordBytes; t = t[TrafficRecordBytes:] {
		if t.qpn() >= t[TrafficRecordBytes:].qpn() {
			return errors.New("its traffic is out of order")
		}
	}
	return nil
}
