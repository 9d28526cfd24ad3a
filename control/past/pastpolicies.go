package past

import (
	"context"
	"fmt"

	"qpacer/internal/history"
	"qpacer/store"
	"qpacer/wire"
)

// Annotate adds to a page of history what its policies were, or to an empty one a note on names that it has never seen.
func (h *History) Annotate(ctx context.Context, page *wire.History, filter store.SeriesFilter) (err error) {
	switch {
	case len(page.Items) == 0:
		page.Note, err = h.unknownNames(ctx, filter)
	case filter.By == wire.ByPolicy:
		err = h.addTerms(ctx, page, seriesTenant(filter))
	}
	return err
}

func seriesTenant(filter store.SeriesFilter) string {
	if filter.Tenant == nil {
		return history.AllTenants
	}
	return *filter.Tenant
}

// addTerms gives each policy's series what that policy last was within the page's time.
func (h *History) addTerms(ctx context.Context, page *wire.History, tenant string) error {
	var names []string
	byName := map[string]*wire.Series{}
	for i, series := range page.Items {
		names = append(names, series.Value)
		byName[series.Value] = &page.Items[i]
	}
	found, err := h.store.LastTerms(ctx, names, tenant, history.At(page.To))
	for _, policy := range found {
		byName[policy.Name].Terms = &policy.Terms
	}
	return err
}

// unknownNames returns a note if a filter names a tenant or a policy that has never had usage, which is likely a slip.
func (h *History) unknownNames(ctx context.Context, filter store.SeriesFilter) (string, error) {
	tenant := seriesTenant(filter)
	if filter.Tenant != nil && tenant != "" {
		if known, err := h.store.HasUsage(ctx, tenant, ""); !known {
			return fmt.Sprintf("no usage of a tenant %.80q has been recorded at any time", tenant), err
		}
	}
	if filter.Policy != "" {
		if known, err := h.store.HasUsage(ctx, tenant, filter.Policy); !known {
			return "no such usage has been recorded under a policy of that name at any time", err
		}
	}
	return "", nil
}
