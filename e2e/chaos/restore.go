package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"qpacer/e2e/chaos/history"
	"qpacer/wire"
)

// era is the time between two restores. A restore hands revisions out again and brings old content back,
// so each era's revisions and tags are recorded apart from the others'. To the checks, a restore is
// then one more write of each policy.
type era struct {
	// RWMutex is read-locked through each request, so that none spans two eras.
	sync.RWMutex
	number int64
	// inherited is how many audit records on policies came with the backup.
	inherited int
}

const revisionsPerEra = 1_000_000

// revision returns the number under which this era records a revision. It takes a server's own number, or
// one that any era has recorded.
func (e *era) revision(revision int64) int64 {
	if revision == 0 {
		return 0
	}
	return e.number*revisionsPerEra + revision%revisionsPerEra
}

// content marks a tag with the era.
func (e *era) content(c history.Content) history.Content {
	if c.Tag != "" {
		c.Tag = fmt.Sprint(c.Tag, "@", e.number)
	}
	return c
}

func (e *era) version(p wire.Policy) history.Version {
	return history.Version{Content: e.content(history.Content{Tag: p.Description, Kbps: *p.RateKbps}), Revision: e.revision(p.Revision)}
}

// commits reads the audit log's records on the tenants' policies, oldest first. It needs no server.
func (r *run) commits(ctx context.Context) ([]history.Commit, error) {
	commits, err := query(ctx, r.database.url(), `
		SELECT coalesce(after, before), after IS NULL FROM audit
		WHERE resource LIKE 'policies/%' AND resource NOT LIKE 'policies/`+greedyTenant+`:%' ORDER BY id`,
		func(row pgx.CollectableRow) (commit history.Commit, err error) {
			var p wire.Policy
			err = row.Scan(&p, &commit.Deleted)
			if err == nil {
				commit.Policy = p.Name
				commit.Version = r.era.version(p)
			}
			return commit, err
		})
	if err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	return slices.DeleteFunc(commits, func(c history.Commit) bool {
		_, inHistory := r.Scopes[c.Policy]
		return !inHistory
	}), nil
}

// closeEra adds the present era's writes to the history's log.
func (r *run) closeEra(ctx context.Context) error {
	commits, err := r.commits(ctx)
	if err == nil {
		r.Log = append(r.Log, commits[min(r.era.inherited, len(commits)):]...)
	}
	return err
}

// restoreBackup follows docs/guides/back-up-and-upgrade.md: a dump while the servers run, and a restore while they are stopped.
func restoreBackup(ctx context.Context, r *run, _ int, hold func()) error {
	// Jobs run on the guests, so a database that lacks them, or brings them back, would be wrong about the fleet.
	defer r.partLocks.lock(theGuests, 0)()
	dump := filepath.Join(r.database.dir, "qpacer.dump")
	usageRestored := r.meter.backedUp()
	if err := r.database.tool(ctx, "pg_dump", "--format=custom", "--file", dump); err != nil {
		return err
	}
	hold()

	defer r.partLocks.lockAll(aServer)()
	return r.withServersDown(ctx, func() error {
		r.era.Lock()
		defer r.era.Unlock()
		// A silent link may still deliver a dead server's last write.
		err := r.database.exec(ctx,
			`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`,
			`SELECT FROM intent FOR UPDATE`)
		if err != nil {
			return err
		}

		from := r.now()
		if err := r.closeEra(ctx); err != nil {
			return err
		}
		if err := r.database.tool(ctx, "pg_restore", "--clean", "--if-exists", "--no-owner", "--single-transaction", dump); err != nil {
			return err
		}

		r.era.number++
		usageRestored()
		restored, err := r.commits(ctx)
		r.era.inherited = len(restored)
		r.noteRestore(r.since(from), restored)
		// The database does not flush by default, and pg_restore does not ask it to.
		return errors.Join(err, r.database.exec(ctx, `CHECKPOINT`))
	})
}

// noteRestore records a restore as one request for each policy: a PUT of what the backup holds, or a DELETE
// if the backup lacks the policy.
func (r *run) noteRestore(span history.Span, restored []history.Commit) {
	last := func(log []history.Commit, name string) history.Commit {
		for _, commit := range slices.Backward(log) {
			if commit.Policy == name {
				return commit
			}
		}
		return history.Commit{Deleted: true}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range recorded {
		op := history.Op{Span: span, Policy: t.name, Outcome: history.OK}
		was := last(r.Log, t.name)
		is := last(restored, t.name)
		switch {
		case !is.Deleted:
			op.Method = http.MethodPut
			op.Sent = is.Content
			op.Got = is.Version
			r.Ops = append(r.Ops, op)
			r.Log = append(r.Log, is)
		case !was.Deleted:
			op.Method = http.MethodDelete
			op.IfRevision = was.Revision
			was.Deleted = true
			r.Ops = append(r.Ops, op)
			r.Log = append(r.Log, was)
		}
	}
}
