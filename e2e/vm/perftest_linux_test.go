package vm

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
)

var lastPort = 20000

// freePort returns a TCP port that no test has used.
func freePort() string {
	lastPort++
	return strconv.Itoa(lastPort)
}

// awaitListener waits until something listens on a TCP port. It does not connect, as perftest takes only one client.
func awaitListener(t *testing.T, port string) {
	t.Helper()
	number, err := strconv.Atoi(port)
	testrig.Check(t, err)
	await.Within(t, patience, func() error {
		v4, _ := os.ReadFile("/proc/net/tcp")
		v6, _ := os.ReadFile("/proc/net/tcp6")
		if !strings.Contains(string(v4)+string(v6), fmt.Sprintf(":%04X 0", number)) {
			return fmt.Errorf("nothing listens on port %s", port)
		}
		return nil
	})
}

// perftest is one run of a perftest program, both ends of it, on one device.
type perftest struct {
	// program is ib_write_bw by default.
	program, device string
	// flags go to both ends.
	flags []string
	// user and launcher, such as unshare, are the client's. The server is root's.
	user     uint32
	launcher []string
	// serverLauncher is the server's.
	serverLauncher []string
}

func (p perftest) start(t *testing.T) (client *process) {
	t.Helper()
	if p.program == "" {
		p.program = "ib_write_bw"
	}
	port := freePort()
	command := append([]string{p.program, "-d", p.device, "-x", "1", "-F", "-p", port}, p.flags...)
	start(t, root, append(p.serverLauncher, command...)...)
	awaitListener(t, port)
	return start(t, p.user, append(append(p.launcher, command...), "127.0.0.1")...)
}

// megabits returns the mean payload rate, in Mbps, that a perftest client printed last. That is 0 if it could not time itself.
func megabits(t *testing.T, output string) (mbps float64) {
	t.Helper()
	for line := range strings.Lines(output) {
		var bytes, iterations int
		var peak, mebibytes float64
		if _, err := fmt.Sscan(line, &bytes, &iterations, &peak, &mebibytes); err == nil {
			mbps = mebibytes * 8 * (1 << 20) / 1e6
		}
	}
	if mbps == 0 && !strings.Contains(output, "Correlation coefficient") {
		t.Fatalf("no rate in:\n%s", output)
	}
	return mbps
}
