package devicesim

import (
	"cmp"
	"fmt"

	"qpacer/devicesim/efa"
	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// Admin submits a command to EFA's admin queue. A QP that it creates gets the labels. It fails only
// where the command cannot be submitted: the device's refusals are in the completion.
func (d *Device) Admin(cmd efa.Command, labels rdma.LabelSet) (efa.Completion, error) {
	queue, isEFA := d.driver.(*efa.Driver)
	if !isEFA {
		return efa.Completion{}, fmt.Errorf("%s is a %s device, which has no admin queue: choose an EFA device", d, d.info.Driver)
	}
	if err := cmd.Check(); err != nil {
		return efa.Completion{}, err
	}
	s := d.lock()
	defer s.mu.Unlock()
	switch {
	case cmd.Opcode == efa.CreateQP:
		return d.adminCreateQP(s, queue, cmd, labels), nil
	case d.qps.find(cmd.QPHandle) != nil:
		return d.adminOnQP(s, queue, cmd)
	}

	d.catchUp(s)
	done := queue.Submit(cmd, nil)
	d.applyOffsets(1, done.Stats)
	return done, nil
}

// adminOnQP submits a command that names an existing QP.
func (d *Device) adminOnQP(s *segment, queue *efa.Driver, cmd efa.Command) (done efa.Completion, err error) {
	err = d.changeLocked(s, cmd.QPHandle, func(s *segment, q *qp) error {
		done = queue.Submit(cmd, &q.QP)
		if cmd.Opcode == efa.DestroyQP && done.Err() == nil {
			d.forget(s, q)
		}
		return nil
	})
	return done, err
}

func (d *Device) adminCreateQP(s *segment, queue *efa.Driver, cmd efa.Command, labels rdma.LabelSet) efa.Completion {
	cmd.SendQueueDepth = cmp.Or(cmd.SendQueueDepth, min(defaultMaxSendWR, *d.info.Capabilities.MaxQPWR))
	attributes := &hw.Attributes{Class: rdma.Class{Type: cmd.QPType, Labels: labels}, MTU: defaultMTU, MaxSendWR: cmd.SendQueueDepth}
	q := d.newQP(&Template{attributes: attributes})
	done := queue.Submit(cmd, &q.QP)
	if done.Err() == nil {
		d.admit(s, q)
	}
	return done
}
