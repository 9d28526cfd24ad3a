package hostlink

import (
	"errors"
	"time"

	"qpacer/internal/stream"
)

var errReportAfresh = errors.New("the host's reports were too large, and may fit now: report everything again")

// retry ends the stream of a host whose reports are too large, to find out whether they still are.
type retry struct {
	timer *time.Timer
	began time.Time
	// digest is the first that the host acknowledged meanwhile.
	digest string
}

// follow takes in each outline. The retry comes soon once the host has other policies, and otherwise
// after four leases, as QPs may have ended.
func (r *retry) follow(report *stream.Report, lease time.Duration, end func(error)) {
	if r.timer == nil {
		r.began = time.Now()
		r.timer = time.AfterFunc(4*lease, func() { end(errReportAfresh) })
	}
	switch digest := report.Follows(); {
	case r.digest == "":
		r.digest = digest
	case digest != "" && digest != r.digest:
		r.timer.Reset(time.Until(r.began.Add(lease / 3)))
	}
}

func (r *retry) stop() {
	if r.timer != nil {
		r.timer.Stop()
	}
}
