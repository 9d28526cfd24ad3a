package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/plumbing/uptime"
)

// The files of the state directory.
const (
	intentFile   = "policies.cbor"
	holdingsFile = "qps.cbor"
	totalsFile   = "totals.cbor"
	// outdatedFile is holdingsFile once a save has failed. A rename needs no room on the disk.
	outdatedFile = "qps.outdated.cbor"
)

// stateDir says how much of the core's state is on disk. The totals are written apart, so that no limit
// waits for them to be flushed.
type stateDir struct {
	limits, totals writer
	// These are the core's revisions as of the last writes, or 0 after a write has failed.
	intentRevision, holdingsRevision, totalsRevision uint64
}

// writer is one queue of writes.
type writer struct {
	// mu lets one write serve all who were waiting for it.
	mu sync.Mutex
	// complaint is the last failure that was logged, so that a lasting fault is logged once.
	complaint string
	// overdue counts the writes that nobody waits for any longer.
	overdue atomic.Int32
}

// State is all that an agent would save in its state directory.
type State struct{ intent, holdings, totals []byte }

// State returns the agent's present state, for NewFrom.
func (a *Agent) State() State {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.config.Uptime()
	return State{intent: a.host.SaveIntent(now), holdings: a.host.SaveHoldings(now), totals: a.host.SaveTotals(now)}
}

func (s State) restoreTo(host *core.Host, now uptime.Instant) error {
	if err := host.RestoreIntent(now, s.intent); err != nil {
		return err
	}
	if err := host.RestoreHoldings(now, s.holdings); err != nil {
		return err
	}
	return host.RestoreTotals(now, s.totals)
}

func (a *Agent) statePath(name string) string { return filepath.Join(a.config.StateDir, name) }

// restore reads the state directory. It fails on policies that it cannot read, as going on without them
// would lift their limits.
func (a *Agent) restore() error {
	if a.config.StateDir == "" {
		return nil
	}
	if err := os.MkdirAll(a.config.StateDir, 0o700); err != nil {
		return fmt.Errorf("make the state directory: %w", err)
	}
	now := a.config.Uptime()
	if a.config.TotalsOnly {
		a.restoreTotals(now)
		return nil
	}
	data, err := os.ReadFile(a.statePath(intentFile))
	if err == nil {
		err = a.host.RestoreIntent(now, data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		const remedy = "use another state directory, or remove the file to start with no policies until a server sends them"
		return fmt.Errorf("read %s: %w: %s", a.statePath(intentFile), err, remedy)
	}
	// The holdings are restored only with the policies. Otherwise the QPs' limits would be lifted for want of a policy.
	if err == nil {
		a.restoreHoldings(now)
		a.restoreTotals(now)
	}

	// Writing now finds a directory that cannot be written before any limit depends on it.
	if err := replaceFile(a.statePath(intentFile), a.host.SaveIntent(now), true); err != nil {
		return fmt.Errorf("write to the state directory: %w", err)
	}
	return nil
}

// restoreHoldings reads what the QPs hold. If only an outdated record is left, every limit in it is set again.
func (a *Agent) restoreHoldings(now uptime.Instant) {
	data, err := os.ReadFile(a.statePath(holdingsFile))
	if err == nil {
		err = a.host.RestoreHoldings(now, data)
	} else if outdated, _ := os.ReadFile(a.statePath(outdatedFile)); outdated != nil {
		err = a.host.RestoreHoldings(now, outdated)
		a.host.DoubtHoldings()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		a.log().Warn("cannot read what the QPs hold: a limit that they have is taken for their application's",
			"file", a.statePath(holdingsFile), "error", err)
	}
}

func (a *Agent) restoreTotals(now uptime.Instant) {
	data, err := os.ReadFile(a.statePath(totalsFile))
	if err == nil {
		err = a.host.RestoreTotals(now, data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		a.log().Warn("cannot read the running totals: history lacks what was sent since the last report",
			"file", a.statePath(totalsFile), "error", err)
	}
}

// save returns once all that the core knew at the call is on disk. Reports wait for it, so that a
// successor knows of every grant that was confirmed, and its totals never fall.
func (a *Agent) save() {
	a.saveLimits()
	a.await(&a.state.totals, a.writeTotals)
}

// saveLimits is save without the totals. Commands wait for it, so that a successor knows of every limit that may be in force.
func (a *Agent) saveLimits() {
	if !a.config.TotalsOnly {
		a.await(&a.state.limits, a.writeLimits)
	}
}

// await makes a write, after those that are queued, and waits for it. If the disk fails or hangs the caller goes ahead,
// as a limit matters more than its record.
func (a *Agent) await(w *writer, write func() error) {
	if a.config.StateDir == "" || w.overdue.Load() > 0 {
		return
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.mu.Lock()
		defer w.mu.Unlock()
		err := write()
		if err == nil {
			w.complaint = ""
		} else if w.complaint != err.Error() {
			w.complaint = err.Error()
			a.log().Error("cannot save the agent's state: after a restart it will have older policies until a server sends them", "error", err)
		}
	}()
	select {
	case <-written:
	case <-time.After(a.config.CallTimeout):
		a.log().Error("the state directory's disk does not answer: going on without saving")
		w.overdue.Add(1)
		go func() {
			<-written
			w.overdue.Add(-1)
			a.await(w, write) // saves what was skipped while the disk hung
		}()
	}
}

// writeLimits writes the policies and what the QPs hold, each only if it has changed.
func (a *Agent) writeLimits() error {
	s := &a.state
	var intent, holdings []byte
	a.mu.Lock()
	now := a.config.Uptime()
	intentRevision, holdingsRevision := a.host.Revisions()
	if intentRevision != s.intentRevision {
		intent = a.host.SaveIntent(now)
	}
	if holdingsRevision != s.holdingsRevision {
		holdings = a.host.SaveHoldings(now)
	}
	a.mu.Unlock()

	intentErr := replaceFile(a.statePath(intentFile), intent, true)
	holdingsErr := replaceFile(a.statePath(holdingsFile), holdings, false)
	err := errors.Join(intentErr, holdingsErr)
	s.intentRevision = intentRevision
	s.holdingsRevision = holdingsRevision
	if err != nil {
		_ = os.Rename(a.statePath(holdingsFile), a.statePath(outdatedFile))
		s.intentRevision = 0
		s.holdingsRevision = 0
	}
	return err
}

// writeTotals writes the running totals, if they have changed.
func (a *Agent) writeTotals() error {
	var totals []byte
	a.mu.Lock()
	if at := a.host.TotalsRevision(); at != a.state.totalsRevision {
		a.state.totalsRevision = at
		totals = a.host.SaveTotals(a.config.Uptime())
	}
	a.mu.Unlock()
	err := replaceFile(a.statePath(totalsFile), totals, true)
	if err != nil {
		_ = os.Remove(a.statePath(totalsFile)) // a successor must not count on from less than was reported
		a.state.totalsRevision = 0
	}
	return err
}

// replaceFile leaves the old content or the new, however the process ends. With durable it does so
// however the host goes down. It does nothing with nil.
func replaceFile(path string, data []byte, durable bool) error {
	if data == nil {
		return nil
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	if durable {
		flags |= os.O_SYNC
	}
	file, err := os.OpenFile(path+".new", flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil || !durable {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
