package uptime

import (
	"runtime"
	"testing"
	"time"
)

func TestSinceNeverOverstates(t *testing.T) {
	saved := Instant{"a", time.Hour}
	for now, want := range map[Instant]time.Duration{
		{"a", 90 * time.Minute}: 30 * time.Minute,
		{"a", time.Minute}:      0,
		{"b", 2 * time.Minute}:  2 * time.Minute,
	} {
		if got := now.Since(saved); got != want {
			t.Errorf("%v: got %s, want %s", now, got, want)
		}
	}
}

func TestClocksOfOneBootAgree(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux names its boot")
	}
	first := Clock()()
	if second := Clock()(); second.Boot != first.Boot || first.Elapsed < time.Second || second.Since(first) > time.Minute {
		t.Errorf("got %v, then %v", first, second)
	}
}
