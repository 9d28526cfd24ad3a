package query

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"qpacer/control/fleet"
	"qpacer/wire"
)

// namedBudgets is how many budgets the finding budget_underused lists.
const namedBudgets = 8

// underuse makes the finding budget_underused. That follows from hosts' bids, which have no dates, so it
// dates from when this replica first saw it.
type underuse struct {
	mu sync.Mutex
	// since is zero while the finding is not raised.
	since time.Time
}

// findings returns one for all such budgets, or none.
func (u *underuse) findings(survey *fleet.Survey) []wire.Finding {
	names := survey.UnderusedBudgets()
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(names) == 0 {
		u.since = time.Time{}
		return nil
	}
	if u.since.IsZero() {
		u.since = time.Now().UTC()
	}
	return []wire.Finding{{Code: wire.BudgetUnderused, Severity: wire.BudgetUnderused.Severity(), Since: u.since, Detail: describeUnderuse(names)}}
}

func describeUnderuse(names []string) string {
	var listed []string
	for _, name := range names[:min(len(names), namedBudgets)] {
		listed = append(listed, fmt.Sprintf("%q", name))
	}
	subject := "budget " + listed[0]
	if len(names) > 1 {
		subject = "each of the budgets " + strings.Join(listed, ", ")
	}
	if len(names) > namedBudgets {
		subject += fmt.Sprintf(" and %d more", len(names)-namedBudgets)
	}
	return subject + " holds QPs back while it is less than half used. They send in bursts, and each keeps its own part in a hardware shaper, " +
		`which no other QP can use meanwhile. If they take turns, start their job with "qpacer run", so that they share one shaper. ` +
		"Otherwise give them a cap in place of the budget, or raise its rate."
}
