package stream

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// A report's outline is all of it but the parts that grow with the host's QPs and policies: the bid, and
// each device's QPs, roster and sample. That is enough to keep the host's lease and to choose its
// policies. So a server takes the outline of a report that is too large, and the host is never shut out.

// The keys of those parts.
const (
	reportBidKey     = 4
	reportDevicesKey = 5
	deviceQPsKey     = 3
	deviceSampleKey  = 4
	deviceRosterKey  = 5
)

// CutToOutline drops all but the report's outline.
func (r *Report) CutToOutline() {
	r.Bid = Report{}.Bid
	for i, d := range r.Devices {
		r.Devices[i] = DeviceReport{Name: d.Name, Description: d.Description}
	}
}

// ReadOutline reads a host's message of any size, and keeps no more of it in memory than the outline.
func ReadOutline(message io.Reader) (*Report, error) {
	o := outliner{in: bufio.NewReader(message)}
	if err := o.value(wholeReport, 0); err != nil {
		return nil, err
	}
	if _, err := o.in.Peek(1); !errors.Is(err, io.EOF) {
		return nil, errors.Join(errors.New("the message goes on after its report"), err)
	}
	return DecodeReport(o.kept)
}

// part is where in a report a CBOR value is, as far as that decides whether it is kept.
type part int

const (
	wholeReport part = iota
	deviceList
	oneDevice
	// keptPart and droppedPart are values that are kept or dropped with all that is inside them.
	keptPart
	droppedPart
)

// inner returns what one of the part's items is, or the value under one of its keys.
func (p part) inner(key uint64) part {
	switch {
	case p == droppedPart, p == wholeReport && key == reportBidKey:
		return droppedPart
	case p == wholeReport && key == reportDevicesKey:
		return deviceList
	case p == deviceList:
		return oneDevice
	case p == oneDevice && (key == deviceQPsKey || key == deviceSampleKey || key == deviceRosterKey):
		return droppedPart
	}
	return keptPart
}

// maxDepth is the decoder's own limit on nesting.
const maxDepth = 32

var errLongOutline = fmt.Errorf("a report may take %d MiB at most, apart from its QPs and its bid", MaxReportBytes>>20)

// outliner copies CBOR, with null in place of each value that it drops.
type outliner struct {
	in   *bufio.Reader
	kept []byte
}

// value copies or drops the next CBOR value, with all that is inside it.
func (o *outliner) value(p part, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("a report may nest %d deep at most", maxDepth)
	}

	head, err := o.peekHead()
	if err != nil {
		return err
	}

	if err := o.pass(p, uint64(head.size)); err != nil {
		return err
	}
	switch head.major {
	case cborBytes, cborText:
		return o.pass(p, head.count)
	case cborTag:
		return o.value(p, depth+1)
	case cborArray:
		for i := uint64(0); err == nil && i < head.count; i++ {
			err = o.value(p.inner(0), depth+1)
		}
	case cborMap:
		for i := uint64(0); err == nil && i < head.count; i++ {
			err = o.pair(p, depth+1)
		}
	}
	return err
}

// pair copies or drops one key and value of a map.
func (o *outliner) pair(of part, depth int) error {
	key, err := o.peekHead()
	if err != nil {
		return err
	}

	// A key is kept unless its whole map is dropped.
	keyPart := keptPart
	if of == droppedPart {
		keyPart = droppedPart
	}

	if err := o.value(keyPart, depth); err != nil {
		return err
	}
	inner := of.inner(key.count)
	if inner == droppedPart && of != droppedPart {
		o.kept = append(o.kept, cborNull)
	}
	return o.value(inner, depth)
}

func (o *outliner) peekHead() (cborHead, error) {
	data, err := o.in.Peek(longestHead)
	if len(data) == 0 {
		return cborHead{}, fmt.Errorf("the report is cut short: %w", err)
	}
	return readHead(data)
}

// pass reads the next n bytes, and keeps them unless their part is dropped.
func (o *outliner) pass(p part, n uint64) error {
	if p == droppedPart {
		_, err := o.in.Discard(int(n)) // refuses a count that has wrapped
		return err
	}
	if n > MaxReportBytes || len(o.kept)+int(n) > MaxReportBytes {
		return errLongOutline
	}
	start := len(o.kept)
	o.kept = append(o.kept, make([]byte, n)...)
	_, err := io.ReadFull(o.in, o.kept[start:])
	return err
}
