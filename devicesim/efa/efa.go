// Package efa simulates AWS's Elastic Fabric Adapter. It has no rate limits, and its driver does
// everything else through the device's admin queue.
package efa

import (
	"cmp"
	"maps"
	"time"

	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// Driver is one EFA device.
type Driver struct {
	device *firmware
	// counters are the driver's own, which it can read when the queue has stopped.
	counters map[string]uint64
	// context is the template of the application's CREATE_QP, filled in as its first QP is made.
	context Command
	// stalled is set while the device does not answer. stopped is set once a command has timed out, and the driver
	// then submits no more.
	stalled, stopped bool
}

// New returns a device with the given limits, which holds up to maxQPs QPs.
func New(limits rdma.Capabilities, maxQPs uint32, meter *hw.Meter) *Driver {
	return &Driver{
		device: newFirmware(limits, maxQPs, meter),
		counters: map[string]uint64{
			"submitted_cmds": 0, "completed_cmds": 0, "cmds_err": 0, "no_completion_cmds": 0, "alloc_pd_err": 0,
			"create_qp_err": 0, "create_cq_err": 0, "reg_mr_err": 0, "alloc_ucontext_err": 0, "create_ah_err": 0, "mmap_err": 0,
		},
	}
}

var failureCounters = map[Opcode]string{
	AllocPD: "alloc_pd_err", CreateQP: "create_qp_err", CreateCQ: "create_cq_err",
	RegMR: "reg_mr_err", AllocUAR: "alloc_ucontext_err", CreateAH: "create_ah_err",
}

// Stall makes the device stop answering its admin queue. With false, the device and the queue work again.
func (d *Driver) Stall(stalled bool) {
	d.stalled = stalled
	d.stopped = d.stopped && stalled
}

// Submit runs one command. qp is the QP that it creates or names, or nil if there is none.
func (d *Driver) Submit(cmd Command, qp *hw.QP) Completion {
	done := d.exchange(cmd, qp)
	if name, counted := failureCounters[cmd.Opcode]; counted && done.failed() {
		d.counters[name]++
	}
	return done
}

// exchange passes a command to the firmware, and keeps the counts of the queue.
func (d *Driver) exchange(cmd Command, qp *hw.QP) Completion {
	if d.stopped {
		return Completion{Status: NoCompletion, Errno: rdma.ENODEV, Detail: "the admin queue stopped after a timeout"}
	}
	d.counters["submitted_cmds"]++
	if d.stalled {
		d.stopped = true
		d.counters["no_completion_cmds"]++
		d.counters["cmds_err"]++
		return Completion{Status: NoCompletion, Errno: rdma.ETIME, Detail: "the device did not answer"}
	}
	done := d.device.execute(cmd, qp)
	done.Status = cmp.Or(done.Status, Success)
	done.StatusCode = new(statuses[done.Status].code)
	done.Errno = statuses[done.Status].errno
	d.counters["completed_cmds"]++
	if done.failed() {
		d.counters["cmds_err"]++
	}
	return done
}

// Create implements hw.Driver.
func (d *Driver) Create(qp *hw.QP) error {
	if err := d.openContext(); err != nil {
		return err
	}
	cmd := d.context
	cmd.Opcode = CreateQP
	cmd.QPType = qp.Type
	cmd.SendQueueDepth = qp.MaxSendWR
	cmd.RecvCQ = cmd.SendCQ
	return d.Submit(cmd, qp).Err()
}

// openContext allocates whichever of the application's UAR, PD and CQ the device does not hold.
func (d *Driver) openContext() error {
	var done Completion
	if !d.device.uars.has(d.context.UAR) {
		done = d.Submit(Command{Opcode: AllocUAR}, nil)
		d.context.UAR = done.UAR
	}
	if !done.failed() && !d.device.pds.has(d.context.PD) {
		done = d.Submit(Command{Opcode: AllocPD}, nil)
		d.context.PD = done.PD
	}
	if !done.failed() && !d.device.cqs.has(d.context.SendCQ) {
		done = d.Submit(Command{Opcode: CreateCQ, UAR: d.context.UAR, CQDepth: maxCQDepth}, nil)
		d.context.SendCQ = done.CQ
	}
	return done.Err()
}

// Transition implements hw.Driver. A rate is refused before the state is looked at.
func (d *Driver) Transition(qp *hw.QP, to rdma.QPState, rate *uint32) error {
	if rate != nil {
		return rdma.EOPNOTSUPP
	}
	return d.Submit(Command{Opcode: ModifyQP, QPHandle: qp.QPN, QPState: to}, qp).Err()
}

// SetRate implements hw.Driver.
func (d *Driver) SetRate(*hw.QP, rdma.Limit) error { return rdma.EOPNOTSUPP }

// Destroy implements hw.Driver.
func (d *Driver) Destroy(qp *hw.QP) error {
	return d.Submit(Command{Opcode: DestroyQP, QPHandle: qp.QPN}, qp).Err()
}

// ResetFirmware implements hw.Driver.
func (d *Driver) ResetFirmware([]*hw.QP) {
	for name := range d.counters {
		d.counters[name] = 0
	}
}

// Counters implements hw.Driver. The port's counters take one GET_STATS for each type, and are absent if that fails.
func (d *Driver) Counters() rdma.Counters {
	port := map[string]uint64{}
	for _, statsType := range statsTypes {
		maps.Copy(port, d.Submit(Command{Opcode: GetStats, StatsType: statsType}, nil).Stats)
	}
	device := maps.Clone(d.counters)
	device["keep_alive_rcvd"] = uint64(d.device.meter.Uptime / time.Second)
	return rdma.Counters{Device: device, Ports: []rdma.PortCounters{{Port: 1, Role: rdma.Uplink, Counters: port}}}
}
