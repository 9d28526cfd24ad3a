package budget

import (
	"reflect"
	"testing"
)

func TestAnAgentOfLevel1IsToldOnlyWhatItCanRead(t *testing.T) {
	parts := []Part{
		{Sharer: "a", Kbps: 1, Path: 7, HeldElsewhere: true, Fair: 5}, {Sharer: "a", Kbps: 2, Path: 9, TooSmall: true},
		{Sharer: "b", Kbps: 4, HeldElsewhere: true, Fair: 3},
	}
	grants := Grants{Serial: 3, Pools: []Grant{{Kbps: 8, Parts: parts, TooSmall: true}}}
	want := Grants{Serial: 3, Pools: []Grant{{Kbps: 8, Parts: []Part{{Sharer: "a", Kbps: 3}, {Sharer: "b", Kbps: 4, HeldElsewhere: true}}, TooSmall: true}}}
	if got := grants.BySharer(); !reflect.DeepEqual(got, want) || len(grants.Pools[0].Parts) != 3 {
		t.Errorf("got %+v, from %+v", got, grants)
	}
}

// The figure is the sum of the first four bytes of each stop's SHA-256, by sha256sum.
func TestAPathNeverChanges(t *testing.T) {
	if got := Path(0).through(Pool{Budget: "b", Value: "r1"}, "llm").through(Pool{Budget: "w", Device: "d"}, ""); got != 0x8a8149f0 {
		t.Errorf("got %#x", got)
	}
}
