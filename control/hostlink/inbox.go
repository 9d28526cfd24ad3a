package hostlink

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
	"unique"

	"qpacer/internal/stream"
)

// inbox holds what a stream has sent while its last report is being stored, or waits its turn. It folds
// the reports into one. So a slow database builds no backlog, and leaves no ping unanswered.
type inbox struct {
	mu     sync.Mutex
	folded *mail
	// err is why no more will come.
	err error
}

// mail is one or more reports. Totals are dated by their arrival, however long they then wait.
type mail struct {
	*stream.Report
	totalsArrived time.Time
	// tooLarge, unless it is nil, says why there is only the outline.
	tooLarge error
}

var messageBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// put takes a Link's next message.
func (in *inbox) put(message io.Reader, err error) (more bool) {
	var report *mail
	if err == nil {
		report, err = readReport(message)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.err = err
	if err == nil {
		in.fold(report)
	}
	return in.err == nil
}

// take returns all that has arrived, which may be nil, and the error that has ended the stream, if one has.
func (in *inbox) take() (*mail, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	folded := in.folded
	in.folded = nil
	return folded, in.err
}

func (in *inbox) fold(later *mail) {
	if in.folded == nil {
		in.folded = later
		return
	}
	if later.Totals != nil {
		in.folded.totalsArrived = later.totalsArrived
	}
	err := in.folded.Merge(later.Report)
	if err != nil && !errors.Is(err, stream.ErrTooLarge) {
		in.folded = nil
		in.err = fmt.Errorf("%w: %w", ErrBadReport, err)
		return
	}
	in.folded.tooLarge = cmp.Or(in.folded.tooLarge, later.tooLarge, err)
	if in.folded.tooLarge != nil {
		in.folded.CutToOutline()
	}
}

func readReport(message io.Reader) (*mail, error) {
	start := messageBuffers.Get().(*bytes.Buffer)
	defer messageBuffers.Put(start)
	start.Reset()
	if _, err := start.ReadFrom(io.LimitReader(message, stream.MaxReportBytes+1)); err != nil {
		return nil, err
	}
	read := &mail{totalsArrived: time.Now()}
	report, err := checked(stream.DecodeReport(start.Bytes()))
	if errors.Is(err, stream.ErrTooLarge) {
		read.tooLarge = err
		var whole io.Reader = start
		if start.Len() > stream.MaxReportBytes {
			whole = io.MultiReader(start, message)
		}
		report, err = checked(stream.ReadOutline(whole))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadReport, err)
	}
	shareNames(report)
	read.Report = report
	return read, nil
}

func checked(report *stream.Report, err error) (*stream.Report, error) {
	if err != nil {
		return nil, err
	}
	return report, report.Check()
}

// shareNames keeps one copy of like devices' counter names. They are most of a greeting, and after a
// restart a whole fleet's greetings wait.
func shareNames(report *stream.Report) {
	for _, device := range report.Devices {
		if device.Sample != nil && device.Sample.Names != nil {
			*device.Sample.Names = unique.Make(*device.Sample.Names).Value()
		}
	}
}
