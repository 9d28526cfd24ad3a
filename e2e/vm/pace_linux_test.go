package vm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
)

// What the pacer's tests measure with.

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Linux always has this clock
	return time.Duration(now.Nano())
}

// stalls watches for times at which a busy machine did not run the guest. The pacer makes up for only
// so much of that, as a limit is a ceiling. On an idle machine there are none.
type stalls struct {
	mu    sync.Mutex
	spans [][2]time.Duration
}

func watchStalls(ctx context.Context) *stalls {
	const tick, madeUp = 4 * time.Millisecond, 12 * time.Millisecond
	s := new(stalls)
	go func() {
		for last := monotonic(); ctx.Err() == nil; {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(tick))), nil) // an interrupted sleep is only shorter
			now := monotonic()
			if now-last > madeUp {
				s.mu.Lock()
				s.spans = append(s.spans, [2]time.Duration{last + madeUp - tick, now})
				s.mu.Unlock()
			}
			last = now
		}
	}()
	return s
}

// during returns how much of a period was lost to them.
func (s *stalls) during(from, to time.Duration) (lost time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, span := range s.spans {
		lost += max(min(span[1], to)-max(span[0], from), 0)
	}
	return lost
}

// pace is a measured rate, in Mbps as a limit counts them, and when it was measured.
type pace struct {
	mbps     float64
	from, to time.Duration
}

// fills checks that a rate is within 5% of a limit, over the time in which the guest ran.
func (s *stalls) fills(t *testing.T, what string, got pace, limit float64) error {
	t.Helper()
	lost := s.during(got.from, got.to).Seconds() / (got.to - got.from).Seconds()
	t.Logf("%s: %.2f Mbps under a limit of %g (%+.1f%%); the guest was stalled for %.0f%% of the time", what, got.mbps, limit, 100*(got.mbps/limit-1), 100*lost)
	if got.mbps > 1.05*limit || got.mbps < 0.95*limit*(1-lost) {
		return fmt.Errorf("%s is not within 5%% of its limit", what)
	}
	return nil
}

// tryThrice repeats a measurement that a busy machine can spoil. A job waits only a second for the agent, and
// perftest gets its clock's speed wrong if it is interrupted while it works that out.
func tryThrice(t *testing.T, measure func(*stalls) error) {
	t.Helper()
	for try := 1; ; try++ {
		ctx, stop := context.WithCancel(t.Context())
		err := measure(watchStalls(ctx))
		stop()
		if err == nil || try == 3 {
			testrig.Check(t, err)
			return
		}
		t.Logf("trying again: %v", err)
	}
}

// flows is a run of testdata/two_flows.c under the pacer.
type flows struct{ *process }

func startFlows(t *testing.T, user uint32, args ...string) flows {
	t.Helper()
	p := start(t, user, slices.Concat(underPacer, []string{"two_flows", plain}, args)...)
	p.says(".")
	return flows{p}
}

// measure waits for a period to pass, and returns the rates of the RC and the UC QP from its first line to its last.
func (f flows) measure(from, length time.Duration) (rc, uc pace) {
	f.t.Helper()
	time.Sleep(from + length - monotonic())
	await.Within(f.t, patience, func() error {
		var first [2]float64
		rc.from = 0
		for line := range strings.Lines(f.output()) {
			var seconds float64
			var bytes [2]float64
			if _, err := fmt.Sscanf(line, "%f %f %f\n", &seconds, &bytes[0], &bytes[1]); err != nil {
				return fmt.Errorf("two_flows says: %s", line)
			}
			switch at := time.Duration(seconds * 1e9); {
			case at < from:
			case rc.from == 0:
				rc.from = at
				first = bytes
			case at >= rc.from+length:
				perByte := 8e-6 / (at - rc.from).Seconds()
				rc = pace{(bytes[0] - first[0]) * perByte, rc.from, at}
				uc = pace{(bytes[1] - first[1]) * perByte, rc.from, at}
				return nil
			}
		}
		return fmt.Errorf("two_flows has printed nothing since %s", from+length)
	})
	return rc, uc
}
