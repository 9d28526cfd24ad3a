package hostlink

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"qpacer/internal/stream"
)

// inbox holds what a stream has sent until its reader gets to it. It merges the reports into one, so a slow database
// builds no backlog, and the stream goes on answering pings. It is safe for concurrent use.
type inbox struct {
	mu sync.Mutex
	// report is nil while the inbox is empty.
	report *receivedReport
	// err is why no more will come.
	err error
}

// put takes a stream's next report, or the error that came in its place. It reports whether more may come.
func (in *inbox) put(report *receivedReport, err error) (more bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case err != nil:
		in.err = err
	case in.report == nil:
		in.report = report
	default:
		in.report, in.err = merge(in.report, report)
	}
	return in.err == nil
}

// take returns all that has arrived, which may be nil, and the error that has ended the stream, if one has.
func (in *inbox) take() (*receivedReport, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	report := in.report
	in.report = nil
	return report, in.err
}

// merge changes a report so that it also says what a later one says, and returns it. One that grows too large is cut to its
// outline, which names the devices and none of their QPs. After an error neither report is of use, as the first is half
// changed. The stream then ends, and the host reports everything again on its next.
func merge(report, later *receivedReport) (*receivedReport, error) {
	if later.Totals != nil {
		report.totalsArrived = later.totalsArrived
	}
	err := report.Merge(later.Report)
	if err != nil && !errors.Is(err, stream.ErrTooLarge) {
		return nil, fmt.Errorf("%w: %w", ErrBadReport, err)
	}

	report.tooLarge = cmp.Or(report.tooLarge, later.tooLarge, err)
	if report.tooLarge != nil {
		report.CutToOutline()
	}
	return report, nil
}
