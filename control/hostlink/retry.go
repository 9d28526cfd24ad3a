package hostlink

import (
	"errors"
	"time"
)

var errReportAfresh = errors.New("the host's reports were too large, and may fit now: report everything again")

// oversizeRetry ends the stream of a host whose reports have been too large, to find out whether they still are.
// A report has only what changed since the last, so what was left out comes again only on a new stream.
type oversizeRetry struct {
	// timer is nil until the first report that is too large, which came at began.
	timer *time.Timer
	began time.Time
	// firstDigest is the first that the host has acknowledged since.
	firstDigest string
}

// schedule is called with the digest of each report that is cut to its outline. The stream ends soon if the host has
// been given other policies, and otherwise after four leases, because some of its QPs may have ended by then.
func (r *oversizeRetry) schedule(digest string, lease time.Duration, end func(error)) {
	if r.timer == nil {
		r.began = time.Now()
		r.timer = time.AfterFunc(4*lease, func() { end(errReportAfresh) })
	}
	if r.firstDigest == "" {
		r.firstDigest = digest
	}

	hasOtherPolicies := digest != "" && digest != r.firstDigest
	if hasOtherPolicies {
		soon := r.began.Add(lease / 3)
		r.timer.Reset(time.Until(soon))
	}
}

func (r *oversizeRetry) stop() {
	if r.timer != nil {
		r.timer.Stop()
	}
}
