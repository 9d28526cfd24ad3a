package vm

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/wire"
)

var underPacer = []string{"qpacer", "run", "--label", "job=paced", "--"}

const (
	address = "192.0.2.1"
	// withHeaders turns a payload rate into what a limit counts, for full packets of 4,096 bytes.
	withHeaders = (4096 + 58) / 4096.0
)

// pace stores a policy and waits for the host to have it. It needs no leave to overwrite: the pacer knows of an application's own limit.
func (f *fleet) pace(spec policy.Spec) {
	f.t.Helper()
	spec.Name = "paced"
	_, err := f.PutPolicy(f.t.Context(), wire.Policy{Spec: spec}, client.Options{Wait: time.Minute})
	testrig.Check(f.t, err)
}

func by(mechanism policy.Mechanism) func(wire.QP) error {
	return func(qp wire.QP) error {
		if qp.Shaper.Mechanism != mechanism {
			return fmt.Errorf("want a limit in %s", mechanism)
		}
		return nil
	}
}

// number returns the number that a pattern's group finds in a program's output.
func number(t *testing.T, output, pattern string) float64 {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(output)
	if found == nil {
		t.Fatalf("no %s in:\n%s", pattern, output)
	}
	value, err := strconv.ParseFloat(found[1], 64)
	testrig.Check(t, err)
	return value
}

// The README shows this test's log.
func TestPacerBeforeAndAfter(t *testing.T) {
	f := newFleet(t)
	f.unit("qpacer-agent-enforce.service")
	show := func(when string, launcher []string, messages string) float64 {
		flags := []string{"-s", "16384", "-n", messages}
		output := perftest{device: plain, user: alice, launcher: launcher, flags: flags}.start(t).wait()
		t.Logf("%s: ib_write_bw reports %.1f Mbps", when, megabits(t, output))
		return megabits(t, output)
	}
	var before float64
	tryThrice(t, func(*stalls) error {
		before = show("by itself", nil, "2000")
		if before <= 20 {
			return fmt.Errorf("a job that sends %.1f Mbps cannot show a cap of 20", before)
		}
		return nil
	})
	// That run's QP, which nothing can limit, may still be reported.
	f.pace(policy.Spec{AllowPartial: true, DeviceSelector: "device=" + plain, QPSelector: "tenant=alice", Rate: "20Mbps"})
	tryThrice(t, func(*stalls) error {
		if after := show("under qpacer run and a cap of 20Mbps", []string{"qpacer", "run", "--"}, "600"); after == 0 || after > 20 {
			return fmt.Errorf("the cap took it from %.1f to %.1f Mbps", before, after)
		}
		return nil
	})
}

func awaitRDMAListener(t *testing.T, port string) {
	await.Within(t, patience, func() error {
		if ids, _ := exec.Command("rdma", "resource", "show", "cm_id").Output(); !strings.Contains(string(ids), ":"+port) {
			return fmt.Errorf("nothing listens on RDMA port %s", port)
		}
		return nil
	})
}

func TestPacerRunsRealPrograms(t *testing.T) {
	f := newFleet(t)
	f.enforcer()
	// A ping-pong has one message under way, so on an emulated machine it can fill only a low limit.
	type load struct {
		mbps        float64
		size, count int
	}
	streaming := load{8, 16384, 125}
	pingPong := load{0.4, 4096, 25}
	perftestSeconds := func(t *testing.T, output string) float64 {
		return float64(streaming.size*streaming.count) * 8e-6 / megabits(t, output)
	}
	seconds := func(pattern string) func(*testing.T, string) float64 {
		return func(t *testing.T, output string) float64 { return number(t, output, pattern) }
	}
	const (
		perftestFlags = " -d " + plain + " -x 1 -F -s SIZE -n COUNT -p PORT"
		pingPongFlags = " -e -c -d " + plain + " -g 1 -r 16 -s SIZE -n COUNT -p PORT"
		rpingFlags    = " -V -S SIZE -C COUNT -a " + address + " -p PORT"
		fiPingPong    = "fi_pingpong -p verbs -e msg -c -d " + plain + " -S SIZE -I COUNT"
	)
	for _, c := range []struct {
		load
		server, client string
		await          func(*testing.T, string)
		// seconds is how long the program says that its messages took, or nil if it does not say.
		seconds func(*testing.T, string) float64
	}{
		{streaming, "ib_write_bw" + perftestFlags, "SERVER 127.0.0.1", awaitListener, perftestSeconds},
		{streaming, "ib_read_bw" + perftestFlags, "SERVER 127.0.0.1", awaitListener, perftestSeconds},
		{streaming, "ib_send_bw -R" + perftestFlags, "SERVER " + address, awaitRDMAListener, perftestSeconds},
		{pingPong, "ibv_rc_pingpong -N -m 4096" + pingPongFlags, "SERVER 127.0.0.1", awaitListener, seconds(`iters in ([0-9.]+) seconds`)},
		{pingPong, "ibv_ud_pingpong" + pingPongFlags, "SERVER 127.0.0.1", awaitListener, seconds(`iters in ([0-9.]+) seconds`)},
		{pingPong, "rping -s" + rpingFlags, "rping -c" + rpingFlags, awaitRDMAListener, nil},
		{load{1, 16384, 20}, fiPingPong + " -B PORT", fiPingPong + " -P PORT " + address, awaitListener, seconds(`([0-9.]+)s `)},
	} {
		name, _, _ := strings.Cut(c.server, " ")
		t.Run(name, func(t *testing.T) {
			f.pace(policy.Spec{DeviceSelector: "device=" + plain, QPSelector: "job=paced", Rate: fmt.Sprint(c.mbps, "Mbps")})
			tryThrice(t, func(stalls *stalls) error {
				port := freePort()
				blanks := strings.NewReplacer("PORT", port, "SIZE", strconv.Itoa(c.size), "COUNT", strconv.Itoa(c.count))
				command := func(line string) []string {
					return slices.Concat(underPacer, strings.Fields(blanks.Replace(strings.Replace(line, "SERVER", c.server, 1))))
				}
				server := start(t, alice, command(c.server)...)
				c.await(t, port)
				began := monotonic()
				output := start(t, alice, command(c.client)...).wait()
				got := pace{from: began, to: monotonic()}
				output += server.wait()
				if regexp.MustCompile(`(?i)invalid data|mismatch|failed`).MatchString(output) {
					t.Errorf("it says:\n%s", output)
				}
				// The first message waits for nothing.
				sent := float64(c.size*(c.count-1)) * withHeaders * 8e-6
				if c.seconds != nil {
					got.mbps = sent / c.seconds(t, output)
					return stalls.fills(t, name, got, c.mbps)
				}
				if took := (got.to - got.from).Seconds(); sent/took > 1.05*c.mbps {
					return fmt.Errorf("it took only %.2f s", took)
				}
				return nil
			})
		})
	}
}

func TestPacerFollowsChangesAndOutlastsTheAgent(t *testing.T) {
	f := newFleet(t)
	stateDir := t.TempDir()
	agent := f.enforcer("--state-dir", stateDir)
	spec := policy.Spec{DeviceSelector: "device=" + plain, QPSelector: "job=paced,type=RC", Rate: "1Mbps"}
	f.pace(spec)
	job := startFlows(t, alice)
	f.qps(spec.QPSelector, 2, enforcedAt(1000), by(policy.Software))
	job.signal(syscall.SIGUSR1)
	tryThrice(t, func(stalls *stalls) error {
		rc, uc := job.measure(monotonic(), 3*time.Second)
		// A thread that slept in the RC QP's posts would let the other send only a few messages for each of those.
		t.Logf("the thread's other QP sends %.0f Mbps", uc.mbps)
		if uc.mbps < 5*rc.mbps {
			return errors.New("the limited QP slows the other")
		}
		return stalls.fills(t, "a dlopen program", rc, 1)
	})
	job.signal(syscall.SIGUSR1)

	// holds checks the rate for three seconds, beginning so long from now.
	holds := func(what string, after time.Duration) {
		tryThrice(t, func(stalls *stalls) error {
			rc, _ := job.measure(monotonic()+after, 3*time.Second)
			return stalls.fills(t, what, rc, 2)
		})
	}
	spec.Name = "paced"
	spec.Rate = "2Mbps"
	_, err := f.PutPolicy(t.Context(), wire.Policy{Spec: spec}, client.Options{})
	testrig.Check(t, err)
	holds("from a second after a change", time.Second)
	await.Within(t, patience, func() error { // the library's count reaches the API
		for _, qp := range f.qps(spec.QPSelector, 2, enforcedAt(2000)) {
			if !qp.Estimated && qp.TxKbps != nil && *qp.TxKbps > 1800 && *qp.TxKbps < 2200 {
				return nil
			}
		}
		return fmt.Errorf("no QP is reported to send %s", spec.Rate)
	})

	agent.kill()
	holds("with the agent dead", 0)
	stalls := watchStalls(t.Context())
	restarted := monotonic()
	f.enforcer("--state-dir", stateDir)
	f.qps(spec.QPSelector, 2, enforcedAt(2000), by(policy.Software))
	rc, _ := job.measure(restarted, max(3*time.Second, monotonic()-restarted))
	testrig.Check(t, stalls.fills(t, "while it restarts", rc, 2))

	// At this rate the work that is held would take minutes to flush.
	spec.Rate = "10kbps"
	f.pace(spec)
	job.signal(syscall.SIGTERM)
	if flushed := number(t, job.wait(), `flushed (\d+)`); flushed < 16 {
		t.Errorf("%g requests were flushed", flushed)
	}
}

func TestPacerLimitEndsAtItsExpiryWithNoAgent(t *testing.T) {
	f := newFleet(t)
	agent := f.enforcer()
	spec := policy.Spec{DeviceSelector: "device=" + plain, QPSelector: "job=paced,type=RC", Rate: "1Mbps"}
	f.pace(spec)
	job := startFlows(t, alice)
	f.qps(spec.QPSelector, 2, enforcedAt(1000))
	const life = 5 * time.Second
	began := monotonic()
	run(t, "qpacer", "cap", "paced", spec.Rate, "--qps", spec.QPSelector, "--devices", spec.DeviceSelector, "--ttl", life.String())
	stored := monotonic()
	agent.kill()
	if rc, _ := job.measure(began, life-2*time.Second); rc.mbps > 1.05 {
		t.Errorf("it sent %.2f Mbps before the expiry", rc.mbps)
	}
	if rc, _ := job.measure(stored+life+time.Second, time.Second); rc.mbps < 2 {
		t.Errorf("it sent %.2f Mbps after the expiry", rc.mbps)
	}
}

func TestPacerSharesABudgetBetweenProcesses(t *testing.T) {
	f := newFleet(t)
	f.enforcer()
	f.pace(policy.Spec{DeviceSelector: "device=" + plain, QPSelector: "job=paced,type=RC", Scope: policy.ScopeDevice, Rate: "6Mbps"})
	hers := startFlows(t, alice)
	his := startFlows(t, bob)
	f.qps("job=paced,type=RC", 4, by(policy.Software), enforcedAt(3000), func(qp wire.QP) error {
		if qp.Shaper.SharedBy != 2 {
			return errors.New("want a shaper that the process's two QPs share")
		}
		return nil
	})
	tryThrice(t, func(stalls *stalls) error {
		from := monotonic()
		first, _ := hers.measure(from, 3*time.Second)
		second, _ := his.measure(from, 3*time.Second)
		t.Logf("alice sends %.2f Mbps, and bob %.2f", first.mbps, second.mbps)
		if min(first.mbps, second.mbps) < 0.75*max(first.mbps, second.mbps) {
			return errors.New("their shares are uneven")
		}
		return stalls.fills(t, "two processes together", pace{first.mbps + second.mbps, first.from, first.to}, 6)
	})
}

func TestPacerReportsAProgramThatGoesRoundIt(t *testing.T) {
	f := newFleet(t)
	f.enforcer()
	f.pace(policy.Spec{DeviceSelector: "device=" + plain, QPSelector: "job=paced,type=RC", Rate: "1Mbps"})
	startFlows(t, alice)
	startFlows(t, bob, "round")
	await.Within(t, patience, func() error {
		if !slices.ContainsFunc(f.qps("tenant=bob,type=RC", 2), func(qp wire.QP) bool { return fares(policy.Rejected, policy.NotShaping, 1000)(qp) == nil }) {
			return fmt.Errorf("none of bob's QPs is %s", policy.NotShaping)
		}
		return nil
	})
	f.qps("tenant=alice,type=RC", 2, enforcedAt(1000))
}

func TestPacerLeavesALimitToHardwareThatCanHoldIt(t *testing.T) {
	f := newFleet(t)
	f.enforcer()
	f.pace(policy.Spec{DeviceSelector: "device=" + paced, QPSelector: "job=paced", Rate: "50Mbps"})
	// A launcher stands in between, which forks and execs.
	makeQPs(t, alice, "hold", 2, slices.Concat(underPacer, []string{"timeout", "600", "env", "A=b"})...)
	driverHas(t, 50_000, f.qps("job=paced", 2, enforcedAt(50_000), by(policy.Hardware))...)
}
