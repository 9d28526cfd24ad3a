package qptable

import (
	"testing"
	"time"
)

func TestALullDoesNotHideTheSurgeAfterIt(t *testing.T) {
	var s surge
	now := time.Unix(1, 0)
	var total float64
	second := func(packets float64) bool {
		now = now.Add(time.Second)
		total += packets
		return s.count(total, now)
	}

	second(0)
	second(1e6)
	s.listed()
	for range 20 {
		if second(0) {
			t.Fatal("idle ports called for a listing")
		}
	}
	if !second(10e6) {
		t.Error("ten million packets in a second called for no listing, and one QP that goes on so wraps in the next")
	}
}
