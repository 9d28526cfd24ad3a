package past

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/plan"
	"qpacer/internal/history"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/wording"
	"qpacer/store"
	"qpacer/wire"
)

const (
	// lookAnyway is for the findings that pass with time, and for what other replicas saw between two looks.
	lookAnyway = 30 * time.Second
	// lookShare keeps looking for events to a fiftieth of the time, however large the fleet.
	lookShare = 50
)

// lastLook is what the last look for events found. It spares the database while nothing changes.
type lastLook struct {
	// superseded is that of the view which was looked at.
	superseded <-chan struct{}
	sightings  []history.Sighting
	// again is when to record even if nothing has changed.
	again time.Time
	// took is how long the look took.
	took time.Duration
}

// restAfter notes how long a look took, and returns how much longer than the usual interval to wait for the next.
// It goes by the shorter of the last two looks. A large fleet makes every look slow, whereas a single slow one
// comes from a stall, and a long rest after that would miss what happens meanwhile.
func (l *lastLook) restAfter(took, interval time.Duration) time.Duration {
	shorter := min(took, l.took)
	l.took = took
	return max(lookShare*shorter-interval, 0)
}

// RecordEvents notes the policies' states and the findings, if they have changed.
func (h *History) RecordEvents(ctx context.Context) error {
	due := !time.Now().Before(h.last.again)
	if h.mirror.Latest().Superseded == h.last.superseded && !due {
		return nil
	}
	view, err := h.mirror.FreshView(ctx)
	if err != nil {
		return err
	}
	started := time.Now()
	sightings, err := h.sightings(ctx, view.Snapshot)
	if err != nil {
		return err
	}
	rest := h.last.restAfter(time.Since(started), h.timing.Events)
	defer loop.Pause(ctx, rest)
	h.last.superseded = view.Superseded
	if !due && slices.EqualFunc(h.last.sightings, sightings, sameState) {
		return nil
	}
	h.last.sightings = sightings
	h.last.again = time.Time{}
	again, err := h.store.RecordEvents(ctx, view.Position, sightings)
	if errors.Is(err, store.ErrOutdated) {
		return nil
	}
	if err == nil {
		h.last.again = time.Now().Add(min(cmp.Or(again, lookAnyway), lookAnyway))
	}
	return err
}

func sameState(a, b history.Sighting) bool {
	return a.Topic == b.Topic && a.State == b.State && a.Revision == b.Revision && a.Undecided == b.Undecided
}

func (h *History) sightings(ctx context.Context, snapshot *fleet.Snapshot) ([]history.Sighting, error) {
	findings, err := h.queries.Findings(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	rejoining, err := h.rejoining(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	sightings := make([]history.Sighting, 0, len(findings)+len(snapshot.Policies))
	for _, f := range findings {
		sightings = append(sightings, history.Sighting{
			Topic: history.Topic{Host: f.Host, Device: f.Device, Finding: f.Code}, State: history.Raised, Detail: f.Detail,
			Undecided: f.Code == wire.HostDisconnected && rejoining[f.Host] != nil,
		})
	}
	for _, p := range snapshot.Policies {
		status := snapshot.SeenBy(p.Tenant).Status(p.Policy) // the tenant reads these events
		sightings = append(sightings, history.Sighting{
			Topic: history.Topic{Policy: p.Name}, State: string(status.State), Detail: describeStatus(status), Revision: p.Revision, Tenant: p.Tenant,
			Undecided: status.Hosts.Disconnected > 0 && involvesAny(rejoining, p.Name),
		})
	}
	return sightings, nil
}

// rejoining returns the hosts that have lost their server, and have not yet had a lease's time to find one.
func (h *History) rejoining(ctx context.Context, snapshot *fleet.Snapshot) (map[string]*fleet.Host, error) {
	view := h.mirror.Latest()
	justBack := time.Since(view.EpochBegan) < h.timing.Lease
	hosts := map[string]*fleet.Host{}
	for _, host := range snapshot.Hosts {
		away := !host.Connected() && !host.Maintenance && host.LastSeen != nil
		if away && (justBack || view.Now.Sub(*host.LastSeen).Abs() < h.timing.Lease) {
			hosts[host.Name] = host
		}
	}
	if len(hosts) == 0 {
		return nil, nil
	}
	left, err := h.store.HostsThatLeft(ctx, slices.Collect(maps.Keys(hosts)))
	for _, name := range left {
		delete(hosts, name)
	}
	return hosts, err
}

func involvesAny(hosts map[string]*fleet.Host, policyName string) bool {
	for _, host := range hosts {
		if host.Involves(policyName) {
			return true
		}
	}
	return false
}

func describeStatus(status *wire.PolicyStatus) string {
	var parts []string
	add := func(n int, noun, how string) {
		if n > 0 {
			parts = append(parts, plan.Count(n, noun)+" "+how)
		}
	}
	for qpStatus, n := range status.QPs.All {
		add(n, "QP", string(qpStatus))
	}
	add(status.LingeringQPs, "QP", "lingering")
	add(status.Hosts.Waiting, "host", "yet to report")
	add(status.Hosts.Disconnected, "host", "disconnected")
	add(status.Hosts.Unverified, "host", "unverified")
	if status.Unreadable != "" {
		return "it cannot be read"
	}
	return cmp.Or(strings.Join(parts, ", "), "it matches no QP")
}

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
