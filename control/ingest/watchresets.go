package ingest

import (
	"fmt"
	"time"

	"qpacer/control/plan"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/wire"
)

// ResetMemory is how long device_reset stays up.
const ResetMemory = time.Hour

// resets is what a stream remembers of a device for the finding device_reset.
type resets struct {
	// resetAt names the last reset that has been noted.
	resetAt int64
	// unheld counts the QPs that wait for a limit, or were refused one.
	unheld int
	// restoring is set from a reset until unheld is 0.
	restoring bool
}

// watchResets dates the finding from the device's last reset, which the host gives as an age so that its clock does not matter.
func (d *watchedDevice) watchResets(sample *stream.Sample, now time.Time) {
	if sample.SinceReset <= 0 || sample.ResetAt == d.resetAt {
		return
	}
	d.resetAt = sample.ResetAt
	d.restoring = false
	d.note(wire.DeviceReset, now, "")
	if sample.SinceReset < ResetMemory {
		d.noteReset(now.Add(-sample.SinceReset))
	}
}

// watchRestoring counts the QPs that lack their limit. After a reset it keeps that count up to date in the finding.
func (d *watchedDevice) watchRestoring(table *stream.QPTable, now time.Time) {
	d.unheld = 0
	for i := range table.Groups {
		group := &table.Groups[i]
		if status := group.Shaper.Status; status == policy.Pending || status == policy.Rejected {
			d.unheld += group.QPNs.Len()
		}
	}
	if d.restoring {
		d.noteReset(now)
	}
}

func (d *watchedDevice) noteReset(since time.Time) {
	d.restoring = d.unheld > 0
	limits := "Its policies' limits hold again."
	if d.restoring {
		limits = fmt.Sprintf("Its policies' limits still do not hold on %s.", plan.Count(d.unheld, "QP"))
	}
	d.note(wire.DeviceReset, since, "the device was reset, which took the limits from its QPs. "+limits+" Check the host's kernel log.")
}
