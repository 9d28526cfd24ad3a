package devicesim

import (
	"time"

	"qpacer/devicesim/bnxt"
	"qpacer/devicesim/efa"
	"qpacer/devicesim/hw"
	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// Fault is a failure that lasts until ClearFaults.
type Fault string

// The lasting faults.
const (
	// CommandTimeout fails every command that carries a rate, and on EFA stops the admin queue.
	CommandTimeout Fault = "command_timeout"
	// ShaperLeak lets QPs send past limits that the device goes on confirming. Applications under the pacer go round it.
	ShaperLeak Fault = "shaper_leak"
	// StatsLengthMismatch freezes the counters of bnxt_re's statistics block.
	StatsLengthMismatch Fault = "stats_length_mismatch"
)

// Faults lists them all.
var Faults = []Fault{CommandTimeout, ShaperLeak, StatsLengthMismatch}

// Inject starts a fault. It fails if the device has nothing that could fail so.
func (d *Device) Inject(fault Fault) error {
	if fault == StatsLengthMismatch && d.info.Driver != rdma.BnxtRe {
		return field.Errorf("kind", "%s is a %s device, which has no statistics block: choose a bnxt_re device", d, d.info.Driver)
	}
	d.setFaults(true, fault)
	return nil
}

// ClearFaults ends every lasting fault, and lets stopped processes go on.
func (d *Device) ClearFaults() { d.setFaults(false, Faults...) }

// setFaults starts or ends faults. Ending them also resumes every stopped process.
func (d *Device) setFaults(on bool, faults ...Fault) {
	s := d.lock()
	defer s.mu.Unlock()
	d.catchUp(s)
	if !on {
		for comm := range d.stopped {
			d.resume(comm)
		}
	}
	for _, fault := range faults {
		switch fault {
		case CommandTimeout:
			if queue, isEFA := d.driver.(*efa.Driver); isEFA {
				queue.Stall(on)
			} else {
				d.timingOut = on
			}
		case ShaperLeak:
			d.leaking = on
			s.setPaces()
		case StatsLengthMismatch:
			if driver, isBnxt := d.driver.(*bnxt.Driver); isBnxt {
				driver.MisstateStatsLength(on)
			}
		}
	}
}

// ResetFirmware loses the device's shapers and counters. Its QPs and their byte counts go on.
func (d *Device) ResetFirmware() {
	s := d.lock()
	defer s.mu.Unlock()
	d.catchUp(s)
	qps := make([]*hw.QP, len(d.qps.all))
	for i, q := range d.qps.all {
		q.Shaper = rdma.Limit{}
		q.tokens = 0
		qps[i] = &q.QP
	}
	d.driver.ResetFirmware(qps)
	clear(d.meter.Functions)
	d.started = s.now
	d.startedAt = time.Now().UnixNano()
	d.offsets = nil
	s.setPaces()
}
