package ingest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"qpacer/internal/stream"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

const (
	// Counters are stuck once they have stood still under traffic for two samples and for longer than
	// bnxt_re's firmware may take to refresh them, which it does each second.
	stuckSamples = 2
	stuckAfter   = 1500 * time.Millisecond
)

// count adds a sample to the ledger, and checks the counters against what the QPs sent.
func (d *watchedDevice) count(sample *stream.Sample, now time.Time) record.Ledger {
	reading, row := d.enter(d.Device, sample)
	var sent uint64
	var counted bool
	var pinned []string
	for counter, raw := range reading.All {
		switch {
		case counter.Port == 0: // the device's own, and no port's
		case rdma.IsSaturated(counter.Name, raw):
			pinned = append(pinned, fmt.Sprintf("%s on port %d", counter.Name, counter.Port))
		case counter.Name == "tx_bytes":
			sent += raw
			counted = true
		}
	}
	d.watchTransmitCounter(sent, counted && sample.Traffic.Sending(), now)
	d.watchResidualLimits(sample.Traffic, now)
	d.watchSaturation(pinned, now)
	d.watchResets(sample, now)
	return row
}

// watchSaturation names the counters that have stopped at their maximum.
func (d *watchedDevice) watchSaturation(pinned []string, now time.Time) {
	var detail string
	slices.Sort(pinned)
	if len(pinned) > 0 {
		detail = fmt.Sprintf("these counters have stopped at their maximum, so their totals are too low and look idle: %.300s. "+
			"Clear them, on InfiniBand with perfquery -R; the totals go on from where they are.", strings.Join(pinned, ", "))
	}
	d.note(wire.CounterSaturated, now, detail)
}

// watchTransmitCounter raises counters_stuck while QPs send and the ports' count of sent bytes stands still.
func (d *watchedDevice) watchTransmitCounter(sent uint64, sending bool, now time.Time) {
	first := d.movedAt.IsZero()
	if first || sent != d.sent || !sending {
		d.sent = sent
		d.movedAt = now
		d.stillFor = 0
		if !first { // one sample says nothing either way
			d.note(wire.CountersStuck, now, "")
		}
		return
	}
	d.stillFor++
	if d.stillFor >= stuckSamples && now.Sub(d.movedAt) > stuckAfter {
		d.note(wire.CountersStuck, now, "tx_bytes stands still although QPs are sending. On bnxt_re, the driver may announce another length for the statistics block than firmware expects: update it.")
	}
}
