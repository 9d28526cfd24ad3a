// Package uptime measures time on a host without its wall clock, across restarts of a process and of the host.
package uptime

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"
)

// Instant is a moment in one boot of a host. It can be saved, and compared with one of a later process.
type Instant struct {
	Boot    string        `cbor:"1,keyasint"`
	Elapsed time.Duration `cbor:"2,keyasint"`
}

// Since is the time that has certainly passed since an earlier instant. The time for which the host
// was down between two boots is not known, and is left out.
func (i Instant) Since(earlier Instant) time.Duration {
	if i.Boot != earlier.Boot {
		return i.Elapsed
	}
	return max(i.Elapsed-earlier.Elapsed, 0)
}

// Clock returns a function that gives the present instant. Where the kernel does not name its boot,
// each call of Clock counts as a new boot.
func Clock() func() Instant {
	start := sinceBoot()
	started := time.Now()
	return func() Instant {
		return Instant{Boot: start.Boot, Elapsed: start.Elapsed + time.Since(started)}
	}
}

// sinceBoot asks the kernel for the present instant. If it does not say, a new boot with a random name begins now.
func sinceBoot() Instant {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	text, _ := os.ReadFile("/proc/uptime")
	var seconds float64
	_, err := fmt.Sscan(string(text), &seconds)
	if err != nil || len(boot) == 0 {
		return Instant{Boot: rand.Text()}
	}
	return Instant{
		Boot:    strings.TrimSpace(string(boot)),
		Elapsed: time.Duration(seconds * float64(time.Second)),
	}
}
