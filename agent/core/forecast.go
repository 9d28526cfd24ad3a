package core

import (
	"cmp"
	"slices"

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
	if !f.run(description, premises, false) {
		f.run(description, premises, true)
	}
	for i := range f.qps {
		q := &f.qps[i]
		if premise := &premises[q.birth]; wanted(premise) {
			prediction := Prediction{Premise: premise, QPs: q.count()}
			if !q.isWiped() {
				prediction.Will = q.Setting
			}
			prediction.Shaper, prediction.Others = q.shaper(&f.device)
			yield(prediction)
		}
	}
}

// run reports whether its result stands. A QP's birth is the index of its premise.
func (f *Forecaster) run(description *rdma.Device, premises []Premise, singly bool) bool {
	batches := f.device.batches
	clear(batches)
	d := &f.device
	*d = device{enforces: true, allStale: true, commands: commands{batches: batches}}
	d.install(description)
	f.populate(premises, singly)
	shapers, free := description.Capabilities.Slots(), description.Capabilities.Slots()-d.shapers
	for d.convergeStale(); d.busy(); d.convergeStale() {
		for _, batch := range d.takeBatches() {
			for i := range batch.Commands {
				command := &batch.Commands[i]
				if command.slots == rules.Shapers && !singly && free > 0 && d.shapers+d.shapersAsked >= shapers {
					return false
				}
				command.Answer = Answer{Made: true, ReadBack: ReadBack{Readable: true}}
				if command.slots != rules.Shapers || d.shapers < shapers {
					command.Answer.ReadBack.ShaperState = rdma.ShaperState{Allocated: true, RateKbps: command.Limit.RateKbps}
				}
			}
			d.answered(uptime.Instant{}, batch)
			batch.Recycle()
		}
		d.forgetRefusals()
	}
	return true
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
		if traits := q.traits(); traits.IgnoresRepeats && q.Limit.RateKbps == 0 && q.Application.RateKbps != 0 && traits.Active(q.state) {
			q.Limit = q.Application
			q.certainty = wiped
		}
		if !singly {
			q.twins = uint32(premise.Group.QPNs.Len() - 1)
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
	slices.SortFunc(f.listed, func(a, b *qp) int { return cmp.Compare(a.qpn, b.qpn) })
	f.device.qps = f.listed
}
