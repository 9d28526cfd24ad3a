package devicesim

import "slices"

// FirstQPN is the number of a device's first QP, as 0 and 1 belong to the management QPs.
const FirstQPN = 2

// qpTable holds a device's QPs in order of their numbers.
type qpTable struct {
	// numbers[i] == all[i].QPN. Searching the numbers alone touches less memory.
	numbers []uint32
	all     []*qp
	// newest is the last number given out.
	newest uint32
}

func (t *qpTable) find(qpn uint32) *qp {
	// Until a QP is destroyed, its number tells its place.
	if i := int(qpn) - FirstQPN; i >= 0 && i < len(t.numbers) && t.numbers[i] == qpn {
		return t.all[i]
	}
	if i, found := slices.BinarySearch(t.numbers, qpn); found {
		return t.all[i]
	}
	return nil
}

// after returns the QPs with numbers above qpn.
func (t *qpTable) after(qpn uint32) []*qp {
	i, found := slices.BinarySearch(t.numbers, qpn)
	if found {
		i++
	}
	return t.all[i:]
}

// nextNumber goes round all numbers up to last before it uses one again. At least one must be free.
func (t *qpTable) nextNumber(last uint32) uint32 {
	for qpn := t.newest + 1; ; qpn++ {
		if qpn < FirstQPN || qpn > last {
			qpn = FirstQPN
		}
		if t.find(qpn) == nil {
			return qpn
		}
	}
}

func (t *qpTable) add(q *qp) {
	i, _ := slices.BinarySearch(t.numbers, q.QPN)
	t.numbers = slices.Insert(t.numbers, i, q.QPN)
	t.all = slices.Insert(t.all, i, q)
	t.newest = q.QPN
}

func (t *qpTable) remove(q *qp) {
	i, _ := slices.BinarySearch(t.numbers, q.QPN)
	t.numbers = slices.Delete(t.numbers, i, i+1)
	t.all = slices.Delete(t.all, i, i+1)
}
