package stream

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"qpacer/internal/budget"
	"qpacer/wire"
)

func TestChangesRebuildTheListsThatAnOlderAgentSendsWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	names := []string{"a", "a-b", "a.b", "a0", "a:b", "b", "job-1", "job-10"}
	var ofChanges, ofWholeLists Follower
	var held []string
	var budgets []*budget.Terms
	for step := range 300 {
		var nowHeld []string
		var nowBudgets []*budget.Terms
		shapes := map[string]uint64{}
		for _, name := range names {
			if random.IntN(3) > 0 {
				nowHeld = append(nowHeld, name)
			}
			if random.IntN(2) > 0 {
				shapes[name] = []uint64{1, 0x10, 1 << 63}[random.IntN(3)]
				nowBudgets = append(nowBudgets, &budget.Terms{Name: name, Shape: shapes[name]})
			}
		}

		changes := &Report{Changes: &HoldingChanges{
			Policies: ChangeBetween(held, nowHeld, func(name string) string { return name }),
			Shapes:   ChangeBetween(budgets, nowBudgets, ShapeEntry),
		}}
		whole := &Report{Held: &nowHeld, Bid: budget.Bid{Shapes: shapes}}
		if err := ofChanges.Complete(changes); err != nil {
			t.Fatal(err)
		}
		if err := ofWholeLists.Complete(whole); err != nil {
			t.Fatal(err)
		}

		gotShapes, _ := changes.Holding.Shapes.Shapes()
		if changes.Holding != whole.Holding || !slices.Equal(changes.Holding.Policies.Entries(), nowHeld) || !maps.Equal(gotShapes, shapes) {
			t.Fatalf("step %d: the changes give %v, and the whole lists %v", step, changes.Holding, whole.Holding)
		}
		held = nowHeld
		budgets = nowBudgets
	}
}

func TestAReportWithTheSameBidGetsTheLastOne(t *testing.T) {
	var f Follower
	first := &Report{Changes: &HoldingChanges{Shapes: ListChange{Added: "b 1"}}, Bid: budget.Bid{Serial: 7}}
	second := &Report{SameBid: true}
	for _, r := range []*Report{first, second} {
		if err := f.Complete(r); err != nil {
			t.Fatal(err)
		}
	}
	if second.Bid.Serial != 7 || second.Holding.Shapes.String() != "b 1" {
		t.Errorf("it has %+v", second)
	}
}

func TestAListThatNoAgentWouldSendIsRefused(t *testing.T) {
	var tooMany []string
	for i := range wire.MaxStoredPolicies + 1 {
		tooMany = append(tooMany, fmt.Sprintf("p%06d", i))
	}
	for name, changes := range map[string]HoldingChanges{
		"names out of order": {Policies: ListChange{Added: "b,a"}},
		"not a name":         {Policies: ListChange{Added: "a\x00"}},
		"too many names":     {Policies: ListChange{Added: strings.Join(tooMany, ",")}},
		"only commas":        {Policies: ListChange{Added: strings.Repeat(",", 1<<20)}},
		"no shape":           {Shapes: ListChange{Added: "a"}},
		"a bad shape":        {Shapes: ListChange{Added: "a xyz"}},
		"a padded shape":     {Shapes: ListChange{Added: "a " + strings.Repeat("0", 1<<20) + "1"}},
		"a bad budget":       {Shapes: ListChange{Added: "<a> 1"}},
	} {
		if new(Follower).Complete(&Report{Changes: &changes}) == nil {
			t.Errorf("%s is accepted", name)
		}
	}
}
