package control

import (
	"errors"
	"slices"
	"time"

	"qpacer/internal/stream"
	"qpacer/store"
)

// A host whose reports are too large keeps its stream, so that the policies which caused that can be
// taken from it, and an emergency cap can reach it. Only the reports' outlines are stored, so it vouches for nothing.
//
// Each report has only what changed since the last, so what was left out comes again only on a new stream.

var errReportAfresh = errors.New("the host's reports were too large, and may fit now: report everything again")

// readOutline stores no more of a report than it takes to choose the host's policies.
func (r *reportReader) readOutline(report *stream.Report, now time.Time) (*store.Observation, error) {
	report.CutToOutline()
	o := &store.Observation{Lease: r.lease}
	for i := range report.Devices {
		news := &report.Devices[i]
		if _, err := r.describeDevice(news, now); err != nil {
			return nil, deviceError(news, err)
		}
	}
	r.noteGone(report, o, now)
	for _, d := range r.devices {
		d.store(o, now)
	}
	r.acknowledge(report, nil, o)
	return o, nil
}

// giveUpOnQPs makes the reader take outlines from now on. It undoes what it had done for a report that did not fit.
func (r *reportReader) giveUpOnQPs(why error, report *stream.Report) {
	r.oversized = why.Error()
	r.close()
	for name, d := range r.devices {
		if slices.ContainsFunc(report.Devices, func(news stream.DeviceReport) bool { return news.Name == name }) {
			d.edit()
		}
	}
}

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
