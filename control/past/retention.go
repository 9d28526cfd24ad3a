package past

import (
	"context"

	"qpacer/internal/history"
	"qpacer/internal/plumbing/loop"
)

// KeepDroppingOld drops what is older than the retention, until ctx ends. If the replica was given a retention, it stores
// that first, and again in a database that has been restored.
func (h *History) KeepDroppingOld(ctx context.Context) {
	// storedIn is the ID of the database in which the retention has been stored.
	var storedIn string
	round := func(ctx context.Context) error {
		view, err := h.mirror.FreshView(ctx)
		if err != nil {
			return err
		}
		if h.timing.Retention != 0 && storedIn != view.Position.DatabaseID {
			if err := h.store.SetRetention(ctx, history.For(h.timing.Retention)); err != nil {
				return err
			}
			storedIn = view.Position.DatabaseID
		}
		if err := h.store.TidySilences(ctx); err != nil {
			return err
		}
		return h.store.DropOldHistory(ctx)
	}

	h.mirror.Attempt(ctx, round)
	for loop.Pause(ctx, h.timing.Prune) {
		h.mirror.Attempt(ctx, round)
	}
}

// retention is how far back history is read. A replica that drops nothing shows all that is there.
func (h *History) retention(ctx context.Context) (history.Millis, error) {
	if !h.records {
		return history.For(history.RetentionMax), nil
	}
	return h.store.Retention(ctx)
}
