package main

import (
	"go/parser"
	"go/token"
	"slices"
	"testing"

	"qpacer/internal/stream"
)

func TestEveryPlantStillApplies(t *testing.T) {
	for name, bug := range plants {
		source, err := bug.source("../..")
		if err == nil {
			_, err = parser.ParseFile(token.NewFileSet(), bug.file, source, 0)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheScheduleFollowsFromTheSeed(t *testing.T) {
	if !slices.Equal(schedule(kinds, 50, 1), schedule(kinds, 50, 1)) || slices.Equal(schedule(kinds, 50, 1), schedule(kinds, 50, 2)) {
		t.Error("want the same schedule from the same seed, and from it only")
	}
}

func TestEachRoundHasEveryKind(t *testing.T) {
	faults := schedule(kinds, 3*len(kinds), 1)
	for round := range slices.Chunk(faults, len(kinds)) {
		seen := map[*kind]bool{}
		for _, f := range round {
			seen[f.kind] = true
		}
		if len(seen) != len(kinds) || !slices.ContainsFunc(round, func(f fault) bool { return f.lasts > stream.LeaseDefault }) {
			t.Errorf("a round has %d of %d kinds, or no fault that outlasts the lease", len(seen), len(kinds))
		}
	}
}
