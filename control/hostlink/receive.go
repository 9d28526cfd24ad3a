package hostlink

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
	"unique"

	"qpacer/internal/stream"
)

// pooledMessageBytes is the size up to which a message is read into a buffer that is used again.
const pooledMessageBytes = 1 << 20

var messageBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// receivedReport is a report that has passed its checks, or several that have been merged.
type receivedReport struct {
	*stream.Report
	// totalsArrived dates the report's totals, however long they then wait to be stored.
	totalsArrived time.Time
	// tooLarge, unless it is nil, says why there is only the report's outline.
	tooLarge error
}

// receiveReport waits for a link's next message, and decodes it.
func receiveReport(link Link) (*receivedReport, error) {
	message, err := link.Receive()
	if err != nil {
		return nil, err
	}
	buffer := messageBuffers.Get().(*bytes.Buffer)
	defer messageBuffers.Put(buffer)
	start, err := readToLimit(message, buffer)
	if err != nil {
		return nil, err
	}

	received := &receivedReport{totalsArrived: time.Now()}
	received.Report, err = decodeWhole(start)
	if errors.Is(err, stream.ErrTooLarge) {
		received.tooLarge = err
		received.Report, err = decodeOutline(start, message)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadReport, err)
	}
	shareCounterNames(received.Report)
	return received, nil
}

// readToLimit reads a message, but stops one byte past the size that a report may have. The result may be part of buffer.
func readToLimit(message io.Reader, buffer *bytes.Buffer) ([]byte, error) {
	limited := io.LimitReader(message, stream.MaxReportBytes+1)
	buffer.Reset()
	_, err := buffer.ReadFrom(io.LimitReader(limited, pooledMessageBytes))
	if err != nil || buffer.Len() < pooledMessageBytes {
		return buffer.Bytes(), err
	}
	// A Buffer grows by doubling, which would allocate four times the limit and keep half of that in the pool.
	return io.ReadAll(io.MultiReader(buffer, limited))
}

func decodeWhole(message []byte) (*stream.Report, error) {
	report, err := stream.DecodeReport(message)
	if err != nil {
		return nil, err
	}
	return report, report.Check()
}

// decodeOutline decodes a message that is too large. start is what readToLimit has read of it.
func decodeOutline(start []byte, rest io.Reader) (*stream.Report, error) {
	var whole io.Reader = bytes.NewReader(start)
	if len(start) > stream.MaxReportBytes {
		whole = io.MultiReader(whole, rest)
	}
	report, err := stream.ReadOutline(whole)
	if err != nil {
		return nil, err
	}
	return report, report.Check()
}

// shareCounterNames keeps one copy of the names of like devices' counters. They are most of a greeting, and after a
// restart a whole fleet's greetings wait in memory.
func shareCounterNames(report *stream.Report) {
	for _, device := range report.Devices {
		if device.Sample != nil && device.Sample.Names != nil {
			*device.Sample.Names = unique.Make(*device.Sample.Names).Value()
		}
	}
}
