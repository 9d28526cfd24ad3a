package core

import (
	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// Premise is where a forecast starts from, for one group of a device's QPs.
type Premise struct {
	Group      *stream.QPGroup
	Resolution *rules.Resolution
	Has        rules.Holding
	// Allotment is what each QP gets of its budgets.
	Allotment budget.Allotment
}

// Prediction is what an agent would make of some of a premise's QPs.
type Prediction struct {
	*Premise
	QPs int
	// Will is the setting that they end up with.
	Will   rules.Setting
	Shaper policy.Shaper
	Others []policy.Standing
}

// Forecaster runs the agent's own decisions against a device that does just what it advertises. It reuses
// its memory from one device to the next, and is not safe for concurrent use.
type Forecaster struct {
	device device
	qps    []qp
	listed []*qp
}

var anyOwner = &identity{}

// Forecast predicts what becomes of a device's QPs, for those of the premises that wanted accepts. Like
// QPs go through the decisions as one, unless the shapers run out among them.
func (f *Forecaster) Forecast(description *rdma.Device, premises []Premise, wanted func(*Premise) bool, yield func(Prediction)) {
	stands := f.run(description, premises, false)
	if !stands {
		f.run(description, premises, true)
	}
	for i := range f.qps {
		q := &f.qps[i]
		if premise := &premises[q.birth]; wanted(premise) {
			prediction := Prediction{Premise: premise, QPs: q.count()}
			if !q.isWiped() {
				prediction.Will = q.Setting
			}
			prediction.Shaper, prediction.Others = q.status(&f.device)
			yield(prediction)
		}
	}
}

// run takes the QPs through the decisions, singly or with one QP for each premise. It returns false if the shapers run
// out among QPs that one stands for, as they would then fare differently. A QP's birth is the index of its premise.
func (f *Forecaster) run(description *rdma.Device, premises []Premise, singly bool) bool {
	batches := f.device.dispatcher.batches
	clear(batches)
	d := &f.device
	*d = device{enforces: true, slots: newSlots(description), dispatcher: dispatcher{batches: batches}}
	d.describe(description)
	f.populate(premises, singly)
	someFree := d.slots.held < d.slots.size

	converge(d, d.qps)
	for d.busy() {
		for _, batch := range d.dispatcher.takeBatches() {
			for i := range batch.Commands {
				command := &batch.Commands[i]
				runOut := command.slots == rules.Shapers && d.slots.held+d.slots.asked >= d.slots.size
				if runOut && someFree && !singly {
					return false
				}
				command.Answer = advertisedAnswer(command, &d.slots)
			}
			d.answered(uptime.Instant{}, batch)
			batch.Recycle()
		}
		d.forgetRefusals()
		convergeStale(d)
	}
	return true
}

// advertisedAnswer is that of a device which takes every limit for as long as it has shapers.
func advertisedAnswer(command *Command, slots *slots) Answer {
	answer := Answer{Made: true, ReadBack: ReadBack{Readable: true}}
	if command.slots != rules.Shapers || slots.held < slots.size {
		answer.ReadBack.ShaperState = rdma.ShaperState{Allocated: true, RateKbps: command.Limit.RateKbps}
	}
	return answer
}

func (f *Forecaster) populate(premises []Premise, singly bool) {
	f.qps = f.qps[:0]
	f.listed = f.listed[:0]
	for i := range premises {
		premise := &premises[i]
		q := qp{qpn: premise.Group.QPNs[0], birth: uint64(i), identity: anyOwner, condition: condition{
			resolution: premise.Resolution, state: premise.Group.State,
			holding: holding{Holding: premise.Has}, allotment: premise.Allotment,
		}}
		// An application's limit that is not in force was taken by a reset, and is still in the driver's table.
		ownLimitLost := q.Limit.RateKbps == 0 && q.Application.RateKbps != 0
		if ownLimitLost && q.traits().IgnoresRepeats && q.traits().Active(q.state) {
			q.Limit = q.Application
			q.certainty = wiped
		}
		if !singly {
			q.represents = uint32(premise.Group.QPNs.Len() - 1)
			f.qps = append(f.qps, q)
			continue
		}
		for q.qpn = range premise.Group.QPNs.All {
			f.qps = append(f.qps, q)
		}
	}
	for i := range f.qps {
		f.listed = append(f.listed, &f.qps[i])
		f.device.moveSlot(&f.qps[i], rdma.Limit{}, f.qps[i].slot())
	}
	f.device.qps = f.listed
	f.device.qps.sort()
}
