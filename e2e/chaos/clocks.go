package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"qpacer/e2e/await"
	"qpacer/e2e/chaos/stepped"
	"qpacer/internal/plumbing/postgres"
)

// Every policy lives for lifetime. A step of the database's clock is shorter, so no policy expires in a run.
// A step of a process's clock is longer, so a process that wrongly goes by its wall clock lifts a limit, and is caught.
const (
	databaseStep = time.Hour
	lifetime     = 3 * time.Hour
	processStep  = 4 * time.Hour
)

// clock is the file by which the wall clock of some processes is stepped.
type clock string

// set replaces the file in one rename, so that no reader sees half of it.
func (c clock) set(step time.Duration) error {
	draft := string(c) + ".new"
	//nolint:gosec // PostgreSQL may run as another user.
	if err := os.WriteFile(draft, fmt.Appendf(nil, "%+d\n", int64(step.Seconds())), 0o644); err != nil {
		return err
	}
	return os.Rename(draft, string(c))
}

func (c clock) env() []string { return []string{stepped.FileVariable + "=" + string(c)} }

// clocks are those of the database, and of each server and then the simulator.
type clocks struct {
	dir       string
	database  clock
	processes [replicas + 1]clock
}

func newClocks() (c clocks, err error) {
	c.dir, err = os.MkdirTemp("", "qpacer-clocks-")
	if err != nil {
		return c, err
	}
	c.database = clock(filepath.Join(c.dir, "database"))
	err = errors.Join(os.Chmod(c.dir, 0o755), c.database.set(0)) //nolint:gosec // As in set.
	for i := range c.processes {
		c.processes[i] = clock(filepath.Join(c.dir, fmt.Sprint("process-", i)))
		err = errors.Join(err, c.processes[i].set(0))
	}
	return c, err
}

// libfaketime returns the library's path, or "".
func libfaketime() string {
	for _, pattern := range []string{"/usr/lib/*/faketime", "/usr/lib*/faketime", "/usr/local/lib/faketime"} {
		if found, _ := filepath.Glob(pattern + "/libfaketime.so.1"); len(found) > 0 {
			return found[0]
		}
	}
	return ""
}

// inPostgreSQL makes a server go by the database's clock. Each of its processes sees a step within a second.
func (c clocks) inPostgreSQL() postgres.Option {
	if libfaketime() == "" {
		return postgres.Env()
	}
	return postgres.Env(append(c.database.env(), "LD_PRELOAD="+libfaketime(), "FAKETIME_CACHE_DURATION=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1")...)
}

// stepBothWays sets a clock back, then as far ahead, and then right.
func stepBothWays(c clock, by time.Duration, hold func(step time.Duration) error) error {
	for _, step := range []time.Duration{-by, by} {
		if err := c.set(step); err != nil {
			return err
		}
		if err := hold(step); err != nil {
			return err
		}
	}
	return c.set(0)
}

func stepProcessClock(_ context.Context, r *run, target int, hold func()) error {
	return stepBothWays(r.clocks.processes[target], processStep, func(time.Duration) error {
		hold()
		return nil
	})
}

// stepDatabaseClock checks that PostgreSQL sees each step, so that the fault cannot silently do nothing.
func stepDatabaseClock(ctx context.Context, r *run, _ int, hold func()) error {
	return stepBothWays(r.clocks.database, databaseStep, func(step time.Duration) error {
		defer hold()
		ctx, cancel := context.WithTimeout(ctx, startTimeout)
		defer cancel()
		return await.Poll(ctx, pollInterval, func() error {
			now, err := queryValue[time.Time](ctx, r.database.url(), `SELECT now()`)
			if off := time.Until(now); err == nil && (off-step).Abs() > time.Minute {
				err = fmt.Errorf("the database's clock is off by %s, and not by %s", off, step)
			}
			return err
		})
	})
}
