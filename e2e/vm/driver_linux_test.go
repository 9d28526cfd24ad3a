package vm

import (
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"testing"

	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/wire"
)

// pacing is where the module in machine/pacing.c shows what has reached the paced device's driver.
const pacing = "/sys/kernel/debug/pacing/"

// driverRates returns the rate that each QP was last given, and how many modifies with a rate those QPs have had.
func driverRates(t *testing.T) (kbps map[uint32]uint32, modifies int) {
	t.Helper()
	text, err := os.ReadFile(pacing + "rates")
	testrig.Check(t, err)
	kbps = map[uint32]uint32{}
	for line := range strings.Lines(string(text)) {
		var numbers [3]int
		for i, word := range strings.Fields(line) {
			numbers[i], err = strconv.Atoi(word)
			testrig.Check(t, err)
		}
		kbps[uint32(numbers[0])] = uint32(numbers[1])
		modifies = modifies + numbers[2]
	}
	return kbps, modifies
}

// driverHas waits until these QPs have a rate, and no other QP has ever been given one.
func driverHas(t *testing.T, kbps uint32, qps ...wire.QP) {
	t.Helper()
	await.Within(t, patience, func() error { return driverAgrees(t, kbps, qps) })
}

func driverAgrees(t *testing.T, kbps uint32, qps []wire.QP) error {
	t.Helper()
	want := map[uint32]uint32{}
	for _, qp := range qps {
		want[qp.QPN] = kbps
	}
	switch got, _ := driverRates(t); {
	case maps.Equal(got, want):
		return nil
	case len(want) > 100: // printing them at each try would slow the agent
		return fmt.Errorf("the driver has rates for %d QPs, want %d at %d kbps", len(got), len(want), kbps)
	default:
		return fmt.Errorf("the driver has %v, want %v", got, want)
	}
}

// driverCount reads one of the module's counters.
func driverCount(t *testing.T, counter string) int {
	t.Helper()
	text, err := os.ReadFile(pacing + counter)
	testrig.Check(t, err)
	count, err := strconv.Atoi(strings.TrimSpace(string(text)))
	testrig.Check(t, err)
	return count
}

// tuneDriver changes one of the module's settings until the test ends.
func tuneDriver(t *testing.T, setting string, value int) {
	t.Helper()
	testrig.Check(t, os.WriteFile(pacing+setting, []byte(strconv.Itoa(value)), 0))
	t.Cleanup(func() { testrig.Check(t, os.WriteFile(pacing+setting, []byte("0"), 0)) })
}

// makeQPs runs testdata/make_qps.c on the paced device, and returns once it has its QPs.
func makeQPs(t *testing.T, user uint32, mode string, count int, launcher ...string) *process {
	t.Helper()
	p := start(t, user, append(launcher, "make_qps", paced, mode, strconv.Itoa(count))...)
	p.says("ready")
	return p
}
