package mirror

import (
	"context"
	"errors"
	"time"

	"qpacer/store"
	"qpacer/wire"
)

// causeInterval keeps a cause whose wording changes with each poll from flooding the log.
const causeInterval = 2 * time.Second

// lose handles a poll that failed, and returns the error for those who wait for it. It ends the epoch, which
// closes the hosts' streams, as they may have better luck with another replica.
func (m *Mirror) lose(ctx context.Context, cause error) error {
	laterSchema := m.noteLaterSchema(cause)

	hasNewCause := cause.Error() != m.loggedCause && time.Since(m.loggedAt) > causeInterval
	if !m.Latest().hasEnded() {
		m.logOutage("lost the database: closing the hosts' streams, and answering 503 until it is back", cause)
		m.endEpoch()
		m.store.Reconnect()
	} else if hasNewCause {
		m.logOutage("the database is still away", cause)
	}

	if laterSchema != nil {
		return laterSchema
	}
	if store.NeedsMigrating(cause) {
		m.migrateIfStillEmpty(ctx)
	}
	return cause
}

// noteLaterSchema returns the answer to every request if a later release has migrated the database, and otherwise nil.
func (m *Mirror) noteLaterSchema(cause error) *wire.Problem {
	if !errors.Is(cause, store.ErrLaterSchema) {
		m.laterSchema.Store(nil)
		return nil
	}
	answer := wire.Unavailable.Errorf("this server has stopped serving, since %v", store.ErrLaterSchema)
	earlier := m.laterSchema.Swap(answer)
	if earlier == nil {
		m.log.Error("stopped serving: upgrade this server", "error", cause)
	}
	return answer
}

func (m *Mirror) logOutage(message string, cause error) {
	m.log.Error(message, "error", cause)
	m.loggedCause = cause.Error()
	m.loggedAt = time.Now()
}

// migrateIfStillEmpty migrates a database only once it has needed that for a while, as a restore may be about to fill it.
func (m *Mirror) migrateIfStillEmpty(ctx context.Context) {
	if m.emptySince.IsZero() {
		m.emptySince = time.Now()
		return
	}
	if time.Since(m.emptySince) <= m.timing.Remigrate {
		return
	}

	m.emptySince = time.Time{}
	m.log.Warn("the database is empty, or has an earlier schema: migrating it")
	if err := m.store.Migrate(ctx); err != nil {
		m.log.Error("could not migrate the database", "error", err)
	}
}
