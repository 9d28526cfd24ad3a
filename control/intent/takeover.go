package intent

import (
	"fmt"
	"maps"
	"slices"

	"qpacer/control/fleet"
	"qpacer/control/plan"
	"qpacer/internal/wording"
	"qpacer/store"
	"qpacer/wire"
)

// takeover is what a write of policies does about hosts that hold another database's.
type takeover struct {
	before *fleet.Snapshot
	// first is set for the database's first policy write.
	first   bool
	replace bool
	// adopted are the hosts that follow the database once the write is stored, and withheld those that still do not.
	adopted, withheld []string
	// refusal is set where the first write needs replace. The other fields are then as if replace
	// had been given, so that the plan shows the harm.
	refusal *wire.Problem
}

// takeOver returns the takeover of a write, and the snapshot after it.
func takeOver(before, after *fleet.Snapshot, w Write) (takeover, *fleet.Snapshot, error) {
	t := takeover{before: before, first: before.Position.Revision == 0 && len(after.Policies) > 0, replace: w.Replace}
	// A tenant may not replace another database's policies, and is not told what they are.
	if w.Tenant != "" && t.first && slices.ContainsFunc(before.Hosts, (*fleet.Host).Withheld) {
		return t, nil, wire.Conflict.Errorf("hosts hold policies that this database lacks, and nothing was stored: ask an operator to restore or replace them first")
	}
	// Hosts are adopted by a database's first policy, and after that by any write of an operator's.
	mayAdopt := t.first || before.Position.Revision > 0 && w.Tenant == ""
	if !mayAdopt {
		return takeover{before: before}, after, nil
	}

	connected := slices.DeleteFunc(slices.Clone(before.Hosts), func(h *fleet.Host) bool { return !h.Withheld() || !h.Connected() })
	if t.first && !t.replace && len(connected) > 0 {
		t.replace = true
		t.refusal = wire.Conflict.Errorf("this database has never held a policy, and its first would replace all those on %s, such as %q on %s. Nothing was stored. "+
			"If the database or data directory is wrong or lost, use the right one or restore a backup. Otherwise %w",
			plan.Count(len(connected), "host"), connected[0].ForeignPolicies()[0], connected[0].Name, wording.Replace).At("replace")
	}

	after, t.adopted = after.Adopting(t.replace)
	for _, h := range after.Hosts {
		if h.Withheld() {
			t.withheld = append(t.withheld, h.Name)
		}
	}
	return t, after, nil
}

func (t takeover) warnings() (warnings []string) {
	if len(t.adopted) > 0 {
		warnings = append(warnings, fmt.Sprintf("this replaces all the policies from another database on %s, such as %s.", plan.Count(len(t.adopted), "host"), t.adopted[0]))
	}
	if len(t.withheld) > 0 {
		warnings = append(warnings, fmt.Sprintf("this does not reach %s, such as %s: a host that holds another database's policies is sent nothing until a write says replace.",
			plan.Count(len(t.withheld), "host"), t.withheld[0]))
	}
	return warnings
}

// store gathers the takeover's statements, which must follow those of the write's policies.
func (t takeover) store(tx *store.Tx) {
	if t.first && t.replace {
		tx.ReplaceEverywhere()
	}
	if t.first || len(t.adopted) > 0 {
		tx.Adopt(t.replace)
	}
	if !t.replace || len(t.adopted) == 0 {
		return
	}
	replaced := map[string]bool{}
	for _, host := range t.adopted {
		for _, name := range t.before.Host(host).ForeignPolicies() {
			replaced[name] = true
		}
	}
	store.Audit(tx, "fleet.replace", "fleet", &replacedPolicies{slices.Sorted(maps.Keys(replaced))}, nil)
}

// replacedPolicies is what the audit log keeps of the policies that hosts gave up.
type replacedPolicies struct {
	Policies []string `json:"policies"`
}
