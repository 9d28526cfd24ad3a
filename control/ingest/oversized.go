package ingest

import (
	"time"

	"qpacer/internal/stream"
	"qpacer/store"
)

// A host whose reports are too large keeps its stream, so that the policies which caused that can be
// taken from it, and an emergency cap can reach it. Only the reports' outlines are stored, so it vouches for nothing.
//
// Each report has only what changed since the last, so what was left out comes again only on a new stream.

// readOutline stores no more of a report than it takes to choose the host's policies.
func (r *Reader) readOutline(report *stream.Report, now time.Time) (*store.Observation, error) {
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
	r.acknowledge(report, nil, nil, o)
	return o, nil
}

// giveUpOnQPs makes the reader take outlines from now on. The rows made from the report that did not fit are thrown
// away, so its devices are marked as changed, to be stored again.
func (r *Reader) giveUpOnQPs(why error, report *stream.Report) {
	r.oversized = why.Error()
	r.Close()
	for name, d := range r.devices {
		if hasNewsOf(report, name) {
			d.edit()
		}
	}
}
