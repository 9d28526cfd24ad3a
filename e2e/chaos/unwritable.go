package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"qpacer/control"
	"qpacer/internal/plumbing/loop"
)

// noticeTime is how long the servers may take to find that they cannot store a host's departure.
const noticeTime = control.OverdueDefault + 2*time.Second

// fitDisk lets withDiskFull make writes fail as they do when PostgreSQL cannot extend a file. Reads go on.
func (db *database) fitDisk(ctx context.Context) error {
	statements := []string{
		`CREATE TABLE disk AS SELECT false AS is_full`,
		`CREATE FUNCTION need_room() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			IF (SELECT is_full FROM disk) THEN RAISE disk_full; END IF;
			RETURN NEW;
		END $$`,
	}
	// Every transaction of the servers writes to one of these.
	for _, table := range []string{"intent", "clock", "hosts", "device_counters", "usage_bookmarks", "history_locks"} {
		statements = append(statements, fmt.Sprintf(`CREATE TRIGGER need_room BEFORE INSERT OR UPDATE ON %s FOR EACH ROW EXECUTE FUNCTION need_room()`, table))
	}
	return db.exec(ctx, append(statements, `CHECKPOINT`)...)
}

// withDiskFull makes the servers' writes fail while something runs. The caller must have locked theDatabase.
func (db *database) withDiskFull(ctx context.Context, meanwhile func() error) error {
	if err := db.exec(ctx, `UPDATE disk SET is_full = true`); err != nil {
		return err
	}
	err := meanwhile()
	// This update is flushed, because a crash that lost it would leave the disk full.
	return errors.Join(err, db.exec(ctx, `UPDATE disk SET is_full = false RETURNING set_config('synchronous_commit', 'on', true)`))
}

func fillDisk(ctx context.Context, r *run, _ int, hold func()) error {
	return r.database.withDiskFull(ctx, func() error {
		hold()
		return nil
	})
}

// rebootWithDiskFull leaves hosts with no limits, whose leases no server can end. Any answer that still says enforced
// is then shown false. It waits for the links to be whole: a death behind a silent link is seen only when the lease lapses.
func rebootWithDiskFull(ctx context.Context, r *run, _ int, hold func()) error {
	defer r.partLocks.lockAll(aHostLink)()
	defer r.partLocks.lockAll(theDatabase)()
	defer r.partLocks.lockAll(aDatabaseLink)()
	defer r.partLocks.lockAll(aServer)()
	r.writing.Lock()
	defer r.writing.Unlock()
	r.readAll(ctx, r.clients[0], longWait)
	return r.database.withDiskFull(ctx, func() error {
		if err := r.rebootWithoutState(ctx); err != nil {
			return err
		}
		loop.Pause(ctx, noticeTime)
		for _, replica := range r.clients {
			r.readAll(ctx, replica, 0)
		}
		hold()
		return r.watch(ctx)
	})
}

func (r *run) rebootWithoutState(ctx context.Context) error {
	r.simulatorUp.Lock()
	defer r.simulatorUp.Unlock()
	if err := r.killHostsWithTheirState(ctx); err != nil {
		return err
	}
	return startAgain(ctx, r.simulatorNode)
}

// loseStandby stops the synchronous standby, and then the primary. The standby comes back in the primary's
// place, without the commits that waited for it.
func loseStandby(ctx context.Context, r *run, _ int, hold func()) error {
	ctx, cancel := context.WithTimeout(ctx, 3*startTimeout)
	defer cancel()
	standby, err := r.database.startStandby(ctx)
	if err != nil {
		return err
	}
	err = standby.Crash()
	loop.Pause(ctx, longWait+answerTimeout) // so that writers give up on their commits
	hold()
	// A read must not show what is about to be lost.
	r.readAll(ctx, r.clients[0], 0)
	if err := errors.Join(err, r.database.Crash(), standby.Restart(ctx)); err != nil {
		return errors.Join(err, standby.Stop())
	}
	return r.switchTo(ctx, standby)
}
