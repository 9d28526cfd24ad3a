package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qpacer/e2e/chaos/history"
)

// plant is a bug to build into the product, to show that a check can fail. The source tree stays as it is.
type plant struct {
	file, right, wrong string
	caughtBy           string
	// shownBy matches the faults that bring the bug out, where it takes particular ones.
	shownBy string
}

var plants = map[string]*plant{
	"if-match-ignored": {
		file:     "control/intent/policies.go",
		right:    `if c.IfMatch == "" {`,
		wrong:    `if true {`,
		caughtBy: history.Linearizable,
	},
	"answered-before-commit": {
		file:  "store/write.go",
		right: `if err := tx.commit(ctx); err != nil {`,
		wrong: `if tx.wrotePolicies && refusal == nil {
				tx.batch.Queue("UPDATE intent SET version = $1, revision = $2", tx.Version, tx.Revision)
				tx.batch.Queue("COMMIT")
				late, ctx := conn.Hijack(), context.WithoutCancel(ctx)
				time.AfterFunc(300*time.Millisecond, func() { late.SendBatch(ctx, &tx.batch).Close(); late.Close(ctx) })
			} else if err := tx.commit(ctx); err != nil {`,
		caughtBy: history.Durable,
		shownBy:  "kill -9 of a server|PostgreSQL crash",
	},
	"commit-unflushed": {
		file:     "store/write.go",
		right:    `replace(current_setting('synchronous_commit'), 'off', 'on')`,
		wrong:    `'off'`,
		caughtBy: history.Durable,
		shownBy:  "PostgreSQL (crash|failover)",
	},
	"dead-lease-vouches": {
		file:     "store/presence.go",
		right:    "presentReplicas = `ARRAY (",
		wrong:    "presentReplicas = `ARRAY (SELECT replica FROM hosts UNION ",
		caughtBy: history.Shaped,
		shownBy:  "loses its state",
	},
	"lease-ends-by-write": {
		file:     "control/fleet/leases.go",
		right:    `if doubts == nil {`,
		wrong:    `if true {`,
		caughtBy: history.Shaped,
		shownBy:  "cannot write, and",
	},
	"commit-cancelled": {
		file:     "store/write.go",
		right:    `connected.Store(true)`,
		wrong:    ``,
		caughtBy: history.Linearizable,
		shownBy:  "synchronous standby",
	},
	"expiry-by-wall-clock": {
		file:     "internal/plumbing/uptime/uptime.go",
		right:    `time.Since(started)`,
		wrong:    `time.Since(started.Round(0))`,
		caughtBy: history.Shaped,
		shownBy:  "clock steps in a server",
	},
	"enforced-early": {
		file:     "control/fleet/digest.go",
		right:    `h.Digest != nil && *h.Digest == h.DesiredDigest`,
		wrong:    `h.Digest != nil`,
		caughtBy: history.Enforced,
	},
	"born-unshaped": {
		file:     "agent/core/turns.go",
		right:    `if goal.Policy != "" {`,
		wrong:    `if false {`,
		caughtBy: history.Shaped,
	},
	"restart-forgets": {
		file:     "agent/core/saved.go",
		right:    `h.apply(now, &saved.Push.Push, policies)`,
		wrong:    `_ = policies`,
		caughtBy: history.Shaped,
		shownBy:  "agent_restart|keeps its state",
	},
	"bytes-lost": {
		file:     "agent/core/tally.go",
		right:    `return sent, measured`,
		wrong:    `return sent - sent/20, measured`,
		caughtBy: history.Counted,
		shownBy:  "firmware_reset", // a fault that kills hosts would excuse the loss
	},
	"bookmarks-ignored": {
		file:     "store/usage.go",
		right:    `before.Advance(h.Totals,`,
		wrong:    `before[:0].Advance(h.Totals,`,
		caughtBy: history.Counted,
	},
	"grant-raised-early": {
		file:     "internal/budget/grant.go",
		right:    `kbps = min(kbps, p.mostFor(a))`,
		wrong:    ``,
		caughtBy: history.Budget,
	},
	"reserve-overdrawn": {
		file:     "internal/budget/reserve.go",
		right:    `return &Grant{Pool: pool, Kbps: kbps}`,
		wrong:    `return &Grant{Pool: pool, Kbps: kbps * 3 / 2}`,
		caughtBy: history.CrowdBudget,
		shownBy:  "hosts join",
	},
	"rename-drops-charges": {
		file:     "internal/budget/charges.go",
		right:    `d.inherit()`,
		wrong:    ``,
		caughtBy: history.Pools,
		shownBy:  "renamed",
	},
}

func plantNames() []string { return slices.Sorted(maps.Keys(plants)) }

// source returns the plant's file with the bug in it.
func (p *plant) source(root string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(root, p.file))
	if err != nil {
		return nil, err
	}
	if n := strings.Count(string(text), p.right); n != 1 {
		return nil, fmt.Errorf("%s has %q %d times, not once: bring e2e/chaos/plants.go up to date", p.file, p.right, n)
	}
	return []byte(strings.Replace(string(text), p.right, p.wrong, 1)), nil
}
