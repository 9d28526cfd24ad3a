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

// chunkBytes is how much of a message is read into one buffer. Only the first buffer is used again.
const chunkBytes = 1 << 20

// messageBuffers keeps the memory that messages are read into. Without it BenchmarkReceiveReport takes twice as long.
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

// messageStart is as much of a message as has been read. It is kept in chunks, because one buffer that grew to hold
// a large message would allocate several times its size.
type messageStart struct {
	chunks [][]byte
	size   int
	// isWhole is set once the end of the message has been read.
	isWhole bool
}

// readToLimit reads a message, but stops once it is larger than a report may be. The first chunk is part of buffer.
func readToLimit(message io.Reader, buffer *bytes.Buffer) (start messageStart, err error) {
	buffer.Reset()
	for {
		if _, err := buffer.ReadFrom(io.LimitReader(message, chunkBytes)); err != nil {
			return start, err
		}
		start.chunks = append(start.chunks, buffer.Bytes())
		start.size += buffer.Len()
		start.isWhole = buffer.Len() < chunkBytes
		if start.isWhole || start.size > stream.MaxReportBytes {
			return start, nil
		}

		// With room to spare for the read that finds the chunk's end, this buffer never grows.
		buffer = bytes.NewBuffer(make([]byte, 0, chunkBytes+bytes.MinRead))
	}
}

func decodeWhole(start messageStart) (*stream.Report, error) {
	if start.size > stream.MaxReportBytes {
		return nil, stream.ErrLongReport
	}
	message := start.chunks[0]
	if len(start.chunks) > 1 {
		message = bytes.Join(start.chunks, nil)
	}
	report, err := stream.DecodeReport(message)
	if err != nil {
		return nil, err
	}
	return report, report.Check()
}

// decodeOutline decodes a message that is too large, of which readToLimit has read the start.
func decodeOutline(start messageStart, rest io.Reader) (*stream.Report, error) {
	var parts []io.Reader
	for _, chunk := range start.chunks {
		parts = append(parts, bytes.NewReader(chunk))
	}
	if !start.isWhole {
		parts = append(parts, rest)
	}
	report, err := stream.ReadOutline(io.MultiReader(parts...))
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
