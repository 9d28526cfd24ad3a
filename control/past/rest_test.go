package past

import (
	"testing"
	"time"
)

func TestOnlyLooksThatStaySlowAreSpacedOut(t *testing.T) {
	const (
		interval = 500 * time.Millisecond
		quick    = time.Millisecond
		slow     = time.Second
	)
	looks := []struct {
		why            string
		took, wantRest time.Duration
	}{
		{"the first look may be slow for cold caches", slow, 0},
		{"a quick look", quick, 0},
		{"one stall", slow, 0},
		{"a second slow look in a row", 2 * slow, lookShare*slow - interval},
		{"the end of the slow looks", quick, 0},
	}
	var last lastLook
	for _, look := range looks {
		if rest := last.restAfter(look.took, interval); rest != look.wantRest {
			t.Errorf("%s: the rest is %s, want %s", look.why, rest, look.wantRest)
		}
	}
}
