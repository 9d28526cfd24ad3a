package core_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// lending is a host at the default report interval, whose jobs step beside a bulk tenant under overlapping budgets.
type lending struct {
	*testing.T
	*rand.Rand
	world
	jobs []*job
	bulk *job
	// commands counts those that the device has been given.
	commands int
}

const (
	lendingRate = 40 * rdma.Gbps
	// reclaim is the most that getting a lent share back may cost.
	reclaim = 0.5
	tick    = 20 * time.Millisecond
)

func newLending(t *testing.T, seed uint64) *lending {
	l := &lending{T: t, Rand: rand.New(rand.NewPCG(seed, 23)), world: newWorld(newFake(rdma.BnxtRe, nil), rdma.Managed)}
	l.policies["all"] = stream.Policy{Name: "all", Level: 1, Kbps: lendingRate, Scope: policy.ScopeDevice, ShareBy: []string{"", "tenant"}[l.IntN(2)]}
	if l.IntN(2) == 0 {
		l.policies["a"] = stream.Policy{Name: "a", Level: 1, Kbps: rdma.Kbps(2+l.IntN(20)) * rdma.Gbps, Scope: policy.ScopeDevice, QPSelector: "tenant=a"}
	}
	l.push()
	l.bulk = newJob(l.connect("bulk", 1, false), math.MaxUint64, 0, false)
	return l
}

// connect makes a process's QPs. Those under the pacer are of a type that the card does not pace.
func (l *lending) connect(tenant string, count int, paced bool) (qps []*fakeQP) {
	qp := rdma.QP{State: rdma.RTS, Owner: rdma.Owner{PID: uint32(len(l.device.qps) + 1)}}
	qp.Class = rdma.Class{Type: rdma.RC, Labels: rdma.Labels{"tenant": tenant}.Set()}
	if paced {
		qp.Type = rdma.UD
		qp.Pacer = true
	}
	for range count {
		qp.QPN = uint32(len(l.device.qps) + 1)
		q := l.device.create(qp)
		l.host.Seen("d", l.device.found(q))
		qps = append(qps, q)
	}
	return qps
}

// between picks a duration with each order of magnitude as likely.
func (l *lending) between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), l.Float64()))
}

func (l *lending) reading() core.Reading {
	read := core.Reading{Moment: core.Moment{Before: l.now.Elapsed, After: l.now.Elapsed}}
	for _, q := range l.device.sorted() {
		read.Counts = append(read.Counts, q.bytes)
	}
	return read
}

// settle does the core's work, and checks every budget's sum after each command.
func (l *lending) settle() {
	for {
		work := l.host.Decide(l.now)
		l.alarm = l.now.Elapsed + work.Wake
		for _, batch := range work.Batches {
			for i := range batch.Commands {
				batch.Commands[i].Answer = l.device.perform(&batch.Commands[i], fault{})
				l.commands++
				l.checkSums()
			}
			l.host.Answered(l.now, batch)
		}
		rose := len(work.Mark)+len(work.Glimpse) > 0 && l.host.Gauged("d", l.reading(), false)
		if len(work.Batches) == 0 && !rose {
			return
		}
	}
}

func (l *lending) checkSums() {
	for name, p := range l.policies {
		sum := l.device.sum(func(q *fakeQP) bool { return p.QPSelector == "" || string(q.Labels) == p.QPSelector })
		if sum > p.Kbps {
			l.Fatalf("at %s, budget %s of %s has %s in force", l.now.Elapsed, name, p.Kbps, sum)
		}
	}
}

func (l *lending) pass(length time.Duration) {
	interval := l.config.ReportInterval
	for end := l.now.Elapsed + length; l.now.Elapsed < end; {
		l.now.Elapsed += tick
		l.bulk.run(l.device, tick.Seconds())
		for _, j := range l.jobs {
			j.run(l.device, tick.Seconds())
		}
		switch l.now.Elapsed % interval {
		case 0:
			l.host.Measured(l.now, "d", l.reading(), stream.Sample{})
		case interval / 2:
			l.host.Gauged("d", l.reading(), true)
		default:
			if l.alarm > l.now.Elapsed {
				continue
			}
		}
		l.settle()
	}
}

// fairSteps returns each job's step time under a fixed limit of its fair share: what it has while every shaper is hungry.
func (l *lending) fairSteps() (seconds []float64) {
	fixed := &lending{T: l.T, world: newWorld(newFake(rdma.BnxtRe, nil), rdma.Managed)}
	fixed.policies = l.policies
	var twins []*job
	fixed.connect("bulk", 1, false)
	for _, j := range l.jobs {
		tenant, _ := j.qps[0].Labels.Lookup("tenant")
		twins = append(twins, newJob(fixed.connect(tenant, len(j.qps), j.qps[0].Pacer), j.stepBytes, j.pause, j.inTurn))
	}
	fixed.push()
	fixed.settle()
	for _, j := range twins {
		seconds = append(seconds, j.stepUnder(fixed.device))
	}
	return seconds
}

// addJob adds one whose steps would take so long at a tenth of the budget.
func (l *lending) addJob(paced, inTurn bool, qps int, step, pause time.Duration) {
	stepBytes := float64((lendingRate / 10).BytesPerSecond()) * step.Seconds() / float64(qps)
	l.jobs = append(l.jobs, newJob(l.connect([]string{"a", "b"}[l.IntN(2)], qps, paced), stepBytes, pause, inTurn))
}

func (j *job) String() string {
	return fmt.Sprintf("%d QPs (pacer %t, in turn %t) that rest %s", len(j.qps), j.qps[0].Pacer, j.inTurn, j.pause)
}

func TestLendingNeverSlowsTheLender(t *testing.T) {
	const length = 2 * time.Minute
	for seed := range uint64(150) {
		l := newLending(t, seed)
		for range 1 + l.IntN(3) {
			l.addJob(l.IntN(2) == 0, l.IntN(3) == 0, 1+l.IntN(8), l.between(2*time.Millisecond, time.Second), l.between(2*time.Millisecond, 30*time.Second))
		}
		l.settle()
		l.pass(length)
		for i, fair := range l.fairSteps() {
			j := l.jobs[i]
			lost := 0.0
			for _, took := range j.took {
				lost += max(took-fair*1.03, 0)
			}
			// Nothing shows a hardware shaper's waits, so it is tried with less once more when the first mistake is forgotten.
			allowed := reclaim
			if !j.qps[0].Pacer {
				allowed *= 2
			}
			if len(j.took) < 2 || lost > allowed {
				t.Errorf("seed %d: %s lost %.2f s in %d steps of %.3f s, and the slowest took %.3f s", seed, j, lost, len(j.took), fair, slices.Max(append(j.took, 0)))
			}
		}

		for _, j := range l.jobs {
			j.stop()
		}
		l.pass(2 * time.Minute)
		if has := l.device.heldTo(l.bulk.qps[0]); has < lendingRate*99/100 {
			t.Errorf("seed %d: after two idle minutes the bulk tenant has only %s", seed, has)
		}
		before := l.commands
		l.pass(30 * time.Second)
		if l.commands != before {
			t.Errorf("seed %d: steady demand cost %d modifies", seed, l.commands-before)
		}
	}
}
