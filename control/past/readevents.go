package past

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"qpacer/internal/wording"
	"qpacer/store"
	"qpacer/wire"
)

// Events returns those before a place, newest first.
func (h *History) Events(ctx context.Context, filter store.EventFilter, before store.EventPlace, limit int) ([]store.StoredEvent, error) {
	events, err := h.store.Events(ctx, filter, before, limit)
	for i := range events {
		if e := &events[i]; e.Event.Actor != "" {
			e.Event.Detail = describeChange(e.Event, audited(e.Before), audited(e.After))
		}
	}
	return events, err
}

// audited returns as much of a policy in the audit log as can be read.
func audited(content json.RawMessage) (p wire.Policy) {
	_ = json.Unmarshal(content, &p)
	return p
}

func describeChange(e wire.Event, before, after wire.Policy) string {
	switch e.Kind {
	case wire.PolicyExpired:
		return "expired: it was " + wording.Summary(before.Spec)
	case wire.PolicyDeleted:
		return fmt.Sprintf("deleted by %s: it was %s", e.Actor, wording.Summary(before.Spec))
	}
	verb := map[wire.EventKind]string{wire.PolicyCreated: "created", wire.PolicyUpdated: "changed", wire.PolicyRolledBack: "rolled back"}[e.Kind]
	if before.Name == "" && e.Kind == wire.PolicyRolledBack {
		verb = "restored"
	}
	text := fmt.Sprintf("%s by %s: %s", verb, e.Actor, wording.Summary(after.Spec))
	if after.ExpiresAt != nil {
		text += ", until " + after.ExpiresAt.UTC().Format(time.RFC3339)
	}
	if before.Rate != "" && before.Rate != after.Rate {
		text += " (it was " + before.Rate + ")"
	}
	return text
}

// ShowRemoved returns the policy that one of store.RemovedPolicies' records ended.
func ShowRemoved(entry wire.AuditRecord) wire.Policy {
	p := audited(entry.Before)
	p.Name = strings.TrimPrefix(entry.Resource, "policies/")
	p.Deleted = &wire.Removal{Time: entry.Time, Actor: entry.Actor, Expired: entry.Action == string(wire.PolicyExpired)}
	if p.Deleted.Expired && p.ExpiresAt != nil && p.ExpiresAt.Before(entry.Time) {
		p.Deleted.Time = *p.ExpiresAt // no server may have run then
	}
	return p
}
