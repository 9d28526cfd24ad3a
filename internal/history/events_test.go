package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"qpacer/wire"
)

// diary does what the store does.
type diary struct {
	memos  map[Topic]Memo
	events []Event
	now    Millis
}

func (d *diary) look(after Millis, sightings ...Sighting) Notes {
	d.now += after
	if d.memos == nil {
		d.memos = map[Topic]Memo{}
		d.now = noon
	}
	notes := Note(slices.Collect(maps.Values(d.memos)), sightings, d.now)
	for _, m := range notes.Changed {
		d.memos[m.Topic] = m
	}
	for _, m := range notes.Forgotten {
		delete(d.memos, m.Topic)
	}
	d.events = append(d.events, notes.Events...)
	return notes
}

func (d *diary) last() Event { return d.events[len(d.events)-1] }

var away = Sighting{Topic: Topic{Host: "h", Finding: wire.HostDisconnected}, State: Raised, Detail: "it is away."}

func state(state string, revision int64) Sighting {
	return Sighting{Topic: Topic{Policy: "p"}, State: state, Revision: revision}
}

func TestAChangeIsOneEventHoweverOftenItIsSeen(t *testing.T) {
	var d diary
	for _, sightings := range [][]Sighting{{away}, {away}, nil, nil} {
		d.look(second, sightings...)
	}
	if len(d.events) != 2 || d.events[0].Detail != "host_disconnected: it is away." || d.last().Kind != wire.FindingCleared {
		t.Errorf("%+v", d.events)
	}
	d.look(d.look(0).Again - d.now)
	if len(d.memos) > 0 {
		t.Errorf("it remembers %+v", d.memos)
	}
}

func TestAFlappingHostHasFewEventsAndTheLastIsTrue(t *testing.T) {
	var d diary
	for range 5000 {
		d.look(5*second, away, state("degraded", 1))
		d.look(5*second, state("enforced", 1))
	}

	if len(d.events) > 2*(FlapEvents+1) || d.memos[away.Topic].Told != Raised || d.memos[Topic{Policy: "p"}].Told != "degraded" {
		t.Fatalf("%d events leave %+v", len(d.events), d.memos)
	}
	settled := d.now
	d.look(d.look(0, state("enforced", 1)).Again-d.now, state("enforced", 1))
	for _, e := range d.events[len(d.events)-2:] {
		if e.Kind != wire.FindingCleared && e.Code != "enforced" || e.Time != settled.Time() || !strings.Contains(e.Detail, "changed 9993 times") {
			t.Errorf("it ends with %+v", e)
		}
	}
}

func TestAnOperatorsChangeIsNeverTakenForFlapping(t *testing.T) {
	var d diary
	for revision := range int64(20) {
		d.look(second, state("converging", revision+1))
		d.look(second, state("enforced", revision+1))
	}
	if len(d.events) != 20 {
		t.Fatalf("%d events", len(d.events))
	}
	d.look(d.look(second, state("converging", 21)).Again-d.now, state("converging", 21))
	if d.last().Code != "converging" {
		t.Errorf("a policy that is stuck ends with %+v", d.last())
	}
}

func TestAHostThatInventsDevicesCostsOnlyItself(t *testing.T) {
	var d diary
	for i := range 2000 {
		d.look(second, Sighting{Topic: Topic{Host: "rogue", Device: fmt.Sprint(i), Finding: wire.DeviceReset}, State: Raised})
	}
	d.look(second, away)
	if len(d.events) != 2*MaxTopicsPerHost+1 || d.last().Host != "h" {
		t.Errorf("%d events, the last %+v", len(d.events), d.last())
	}
}
