package devicesim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"qpacer/devicesim"
	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// A SEND of one full packet has 4,096 bytes of payload, and 4,154 on the wire.
const (
	payload = 4096
	onWire  = 4154
	// packetPerMs is the limit that lets one through every millisecond.
	packetPerMs = onWire * 8 * rdma.Kbps(1)
)

// stepsOf sends so many packets in a step, and offers ten a millisecond.
func stepsOf(packets uint64, pause string) *devicesim.Traffic {
	traffic := offer("send", "327680kbps", payload)
	traffic.StepBytes = new(packets * payload)
	traffic.Pause = pause
	return traffic
}

func inTurn(traffic *devicesim.Traffic) *devicesim.Traffic {
	traffic.InTurn = true
	return traffic
}

// entry makes QPs as one entry of a fleet file does.
func (r *rig) entry(d *devicesim.Device, count int, attributes hw.Attributes, traffic *devicesim.Traffic) []testQP {
	r.t.Helper()
	template, err := d.Card().Template(attributes, traffic)
	r.must(err)
	r.must(d.Populate(template, rdma.RTS, count))
	var qps []testQP
	for listed := range d.List {
		qps = append(qps, testQP{devicesim.Endpoint{Device: d, QPN: listed.QPN}, r})
	}
	return qps[len(qps)-count:]
}

// at moves the clock, and checks each QP's steps and packets, as in "1:100 0:50".
func (r *rig) at(now time.Duration, qps []testQP, want string) {
	r.t.Helper()
	r.now = now
	var got string
	for _, q := range qps {
		view := q.view()
		got += fmt.Sprintf(" %d:%.10g", view.Steps, float64(view.TxBytes)/onWire)
	}
	if got[1:] != want {
		r.t.Errorf("at %s, steps:packets are %s, want %s", now, got[1:], want)
	}
}

const ms = time.Millisecond

func TestAStepWaitsForItsLimitAndThenRests(t *testing.T) {
	r := newRig(t)
	qps := r.entry(r.device(devicesim.BnxtP7), 1, ofType(rdma.RC), stepsOf(100, "800ms"))
	r.at(5*ms, qps, "0:50")
	r.at(10*ms, qps, "1:100")
	r.at(810*ms, qps, "1:100")
	r.at(812*ms, qps, "1:120")
	r.must(qps[0].limit(packetPerMs))
	r.at(891*ms, qps, "1:199")
	r.at(892*ms, qps, "2:200")
	r.at(1693*ms, qps, "2:201")
	if got := qps[0].view().StepSeconds; got != 0.092 {
		t.Errorf("steps of 10 and 82 ms took %g s", got)
	}
}

func TestAnEntryRestsOnlyWhenAllHaveFinished(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.BnxtP7)
	qps := r.entry(d, 2, ofType(rdma.RC), stepsOf(100, "1s"))
	qps = append(qps, r.entry(d, 1, ofType(rdma.RC), stepsOf(100, "1s"))...)
	r.must(qps[1].limit(packetPerMs))
	r.at(50*ms, qps, "1:100 0:50 1:100")
	r.at(1100*ms, qps, "1:100 1:100 2:200")
	r.at(1101*ms, qps, "1:110 1:101 2:200")

	// A QP that cannot send holds its entry up until it goes.
	r.must(qps[1].move(rdma.Err))
	r.at(5000*ms, qps[:2], "2:200 1:101")
	r.must(d.DestroyQP(qps[1].QPN))
	r.at(6001*ms, qps[:1], "2:210")
}

func TestQPsInTurnSendOneAfterAnother(t *testing.T) {
	r := newRig(t)
	qps := r.entry(r.device(devicesim.BnxtP7), 3, ofType(rdma.RC), inTurn(stepsOf(100, "30ms")))
	r.must(qps[1].limit(packetPerMs))
	r.at(5*ms, qps, "0:50 0:0 0:0")
	r.at(60*ms, qps, "1:100 0:50 0:0")
	r.at(150*ms, qps, "1:100 1:100 1:100")
	r.at(151*ms, qps, "1:110 1:100 1:100")
	r.at(time.Hour+115*ms, qps, "24001:2400100 24001:2400100 24000:2400050")
}

func TestOtherTrafficTakesAQPOutOfItsEntrysSteps(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.BnxtP7)
	qps := r.entry(d, 2, ofType(rdma.RC), inTurn(stepsOf(100, "")))
	r.at(25*ms, qps, "1:150 1:100")
	r.must(d.SetTraffic(qps[0].QPN, nil))
	r.at(45*ms, qps, "1:150 3:300")

	// With the same steps it is back, and takes the last turn.
	r.must(d.SetTraffic(qps[0].QPN, inTurn(stepsOf(100, ""))))
	r.at(60*ms, qps, "1:200 4:400")
}

func TestASuccessorsQPsStillTakeTurns(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.BnxtP7)
	owned := ofType(rdma.RC)
	owned.Owner = rdma.Owner{PID: 7, Comm: "mpi"}
	qps := r.entry(d, 2, owned, inTurn(stepsOf(100, "")))
	remains, err := d.Kill("mpi", "")
	r.must(err)
	for _, old := range remains {
		_, err := d.Recreate(old)
		r.must(err)
		for _, state := range devicesim.Path(rdma.RTS) {
			r.must(d.Move(old.QPN, state))
		}
	}
	r.at(15*ms, qps, "1:100 0:50")
}

func TestBulkHasTheLinkWhileAJobRests(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.BnxtP7, link(2*packetPerMs))
	qps := append(r.entry(d, 1, ofType(rdma.RC), stepsOf(100, "100ms")), r.qp(d, rdma.RC, offer("send", "1Gbps", payload)))
	r.at(100*ms, qps, "1:100 0:100")
	r.at(200*ms, qps, "1:100 0:300")
	r.at(24*time.Hour, qps, "432000:43200000 0:129600000")
}

func TestTheSmallestStepsCostABoundedTime(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.BnxtP7)
	tiny := &devicesim.Traffic{Rate: "400Gbps", StepBytes: new(uint64(1)), InTurn: true}
	few := r.entry(d, 4, ofType(rdma.RC), tiny)
	r.now = time.Hour
	if steps := few[0].view().Steps; steps < 7e11 || steps > 9e11 { // a turn takes a nanosecond
		t.Errorf("four QPs make %d steps", steps)
	}
	many := r.entry(d, 5000, ofType(rdma.RC), tiny)
	r.now += time.Hour
	if many[0].view().Steps == 0 {
		t.Error("five thousand QPs make no step")
	}
}

// randomJobs is one device's jobs, which may slow each other only if the link is slow.
func randomJobs(r *rig, seed uint64, speed rdma.Kbps) (qps []testQP) {
	random := rand.New(rand.NewPCG(seed, 0))
	d := r.device(devicesim.BnxtP7, link(speed))
	for range 3 {
		traffic := stepsOf(1+random.Uint64N(20), fmt.Sprint(random.IntN(3)*random.IntN(2000), "us"))
		traffic.InTurn = random.IntN(2) == 0
		for _, q := range r.entry(d, 1+random.IntN(5), ofType(rdma.RC), traffic) {
			r.must(q.limit(packetPerMs + rdma.Kbps(random.IntN(400_000))))
			qps = append(qps, q)
		}
	}
	return qps
}

func TestOneLongReadingAgreesWithManyShortOnes(t *testing.T) {
	for _, c := range []struct {
		name      string
		link      rdma.Kbps
		over      time.Duration
		tolerance float64
	}{
		{"jobs that share a link, followed step by step", 300 * rdma.Mbps, time.Second, 1e-6},
		{"jobs that do not meet, repeated", 400 * rdma.Gbps, 20 * time.Second, 1e-6},
		{"jobs that share a link, repeated", 300 * rdma.Mbps, 20 * time.Second, 0.1},
	} {
		for seed := range uint64(5) {
			once := newRig(t)
			often := newRig(t)
			got := randomJobs(once, seed, c.link)
			want := randomJobs(often, seed, c.link)
			for often.now < c.over {
				often.now += 10 * ms
				want[0].view()
			}
			once.now = often.now
			for i := range got {
				got := got[i].view()
				want := want[i].view()
				bytesOff := math.Abs(float64(got.TxBytes)/float64(want.TxBytes) - 1)
				stepsOff := math.Abs(float64(got.Steps)/float64(want.Steps) - 1)
				if max(bytesOff, stepsOff) > c.tolerance {
					t.Errorf("%s, seed %d, QP %d: %d bytes in %d steps, want %d in %d", c.name, seed, got.QPN, got.TxBytes, got.Steps, want.TxBytes, want.Steps)
				}
			}
		}
	}
}

// BenchmarkStepsAndTurns reads a device of 125 QPs after each second, in which its job takes a thousand turns.
func BenchmarkStepsAndTurns(b *testing.B) {
	r := newRig(b)
	d := r.device(devicesim.BnxtP7)
	r.entry(d, 32, ofType(rdma.RC), inTurn(stepsOf(10, "")))
	r.entry(d, 93, ofType(rdma.RC), offer("write", "1Gbps", 1<<20))
	var bytes []rdma.QPBytes
	for b.Loop() {
		r.now += time.Second
		bytes = d.Bytes(bytes[:0])
	}
}
