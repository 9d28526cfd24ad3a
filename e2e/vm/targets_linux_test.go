package vm

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"qpacer/e2e/testrig"
)

// These tests assert counts, and only log times, which depend on the machine. No report interval ends during
// them, so all that the agent does comes from noticing a change.

// timeToLimit has a process make a QP, and returns how long that goes without a rate.
func timeToLimit(t *testing.T, p *process, signal syscall.Signal) time.Duration {
	t.Helper()
	before := p.output()
	began := time.Now()
	p.signal(signal)
	for ; time.Since(began) < patience; time.Sleep(10 * time.Millisecond) {
		var qpn uint32
		if _, err := fmt.Sscanf(strings.TrimPrefix(p.output(), before), "made %d\n", &qpn); err == nil {
			if rates, _ := driverRates(t); rates[qpn] != 0 {
				return time.Since(began).Round(time.Millisecond)
			}
		}
	}
	t.Fatal("the new QP was not limited")
	return 0
}

func timesToLimit(t *testing.T, p *process, signal syscall.Signal, count int) string {
	t.Helper()
	var times []time.Duration
	for i := range count {
		time.Sleep(time.Duration(500+130*i) * time.Millisecond) // to meet a quiet agent, at any point between two polls
		times = append(times, timeToLimit(t, p, signal))
	}
	slices.Sort(times)
	return fmt.Sprint(times)
}

func TestANewQPIsLimited(t *testing.T) {
	f := newFleet(t)
	f.enforcer("--report-interval", "1h")
	f.limit("tenant=alice", "1Gbps")
	job := makeQPs(t, alice, "hold", 4)
	f.qps("tenant=alice", 4, enforcedAt(1_000_000))
	t.Log("a new QP is limited after", timesToLimit(t, job, syscall.SIGUSR1, 5))
	t.Log("one that takes another's place, after", timesToLimit(t, job, syscall.SIGUSR2, 3))
}

func TestTheCostOfAThousandQPs(t *testing.T) {
	const count = 1000
	f := newFleet(t)
	job := makeQPs(t, alice, "hold", count)
	agent := f.enforcer("--report-interval", "1h")
	qps := f.qps("tenant=alice", count)
	for change, kbps := range []uint32{1_000_000, 2_000_000} {
		queries := driverCount(t, "queries")
		began := time.Now()
		f.limit("tenant=alice", fmt.Sprint(kbps, "kbps"))
		driverHas(t, kbps, qps...)
		t.Logf("change %d took %s, and %.1f queries for each QP", change+1, time.Since(began).Round(time.Millisecond), float64(driverCount(t, "queries")-queries)/count)
		f.state("cap", "enforced")
		if _, modifies := driverRates(t); modifies != count*(change+1) {
			t.Errorf("%d modifies after %d changes", modifies, change+1)
		}
	}

	busy := func() float64 {
		proc, err := procfs.NewProc(agent.Process.Pid)
		testrig.Check(t, err)
		stat, err := proc.Stat()
		testrig.Check(t, err)
		return stat.CPUTime()
	}
	began := time.Now()
	queries := driverCount(t, "queries")
	cpu := busy()
	time.Sleep(3 * time.Second)
	queries = driverCount(t, "queries") - queries
	seconds := time.Since(began).Seconds()
	t.Logf("at rest: %.0f queries a second, and %.1f%% of an emulated processor", float64(queries)/seconds, 100*(busy()-cpu)/seconds)
	// Five polls a second look at 25 QPs each. One listing would add a thousand.
	if float64(queries) > 125*(seconds+0.5) {
		t.Error("it lists with no cause")
	}
	t.Log("a new QP beside them is limited after", timesToLimit(t, job, syscall.SIGUSR1, 3))
	t.Log("one that takes another's place, after", timesToLimit(t, job, syscall.SIGUSR2, 3))
}
