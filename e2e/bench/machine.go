package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// procField returns what follows a name in a file of /proc, or "".
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	if found := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*)$`).FindSubmatch(text); found != nil {
		return string(found[1])
	}
	return ""
}

func kilobytes(field string) int {
	kb, _ := strconv.Atoi(strings.TrimSuffix(field, " kB"))
	return kb
}

func describeMachine() string {
	const kilobytesPerGiB = 1 << 20
	model := procField("/proc/cpuinfo", "model name")
	memory := float64(kilobytes(procField("/proc/meminfo", "MemTotal"))) / kilobytesPerGiB
	return fmt.Sprintf("%d cores (%s), %.0f GiB, %s", runtime.NumCPU(), model, memory, runtime.Version())
}

// peakBytes is the most memory that a process has had resident.
func peakBytes(pid int) (int, error) {
	kb := kilobytes(procField(fmt.Sprintf("/proc/%d/status", pid), "VmHWM"))
	if kb == 0 {
		return 0, fmt.Errorf("/proc does not give the memory of process %d", pid)
	}
	return kb << 10, nil
}

// cpuTime is what a process and its children, living or dead, have used.
func cpuTime(pid int) (used time.Duration) {
	const tick = 10 * time.Millisecond // USER_HZ, which is 100 on every architecture in use
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// After the command's name come the state, the parent, and as the fourteenth and fifteenth the dead children's times.
		afterName := strings.LastIndexByte(string(stat), ')') + 1
		fields := strings.Fields(string(stat[afterName:]))
		if len(fields) < 15 {
			continue // the entry is no process, or the process has just ended
		}
		isSelf := entry.Name() == strconv.Itoa(pid)
		isChild := fields[1] == strconv.Itoa(pid)
		if !isSelf && !isChild {
			continue
		}
		self, _ := strconv.Atoi(entry.Name())
		used += ownCPUTime(self)
		for _, field := range fields[13:15] {
			ticks, _ := strconv.Atoi(field)
			used += time.Duration(ticks) * tick
		}
	}
	return used
}

// ownCPUTime reads a process's CPU clock, which unlike /proc is exact to less than a tick. It is 0 if the process has ended.
func ownCPUTime(pid int) time.Duration {
	clock := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) makes it
	var used unix.Timespec
	_ = unix.ClockGettime(clock, &used)
	return time.Duration(used.Nano())
}

// runPeer returns the median that the peer's command prints, or 0 if there is no peer.
func runPeer(ctx context.Context, command string) (time.Duration, error) {
	if command == "" {
		return 0, nil
	}
	output, err := exec.CommandContext(ctx, "sh", "-c", command).CombinedOutput()
	found := regexp.MustCompile(`median: ([0-9.]+) s`).FindSubmatch(output)
	if err != nil || found == nil {
		return 0, fmt.Errorf("the peer gave no median (%v): %s", err, output) //nolint:errorlint // err may be nil.
	}
	return time.ParseDuration(string(found[1]) + "s")
}
