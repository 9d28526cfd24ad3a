package past

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/plan"
	"qpacer/internal/history"
	"qpacer/internal/plumbing/loop"
	"qpacer/store"
	"qpacer/wire"
)

const (
	// lookAnyway is how often a look is recorded although the snapshot is the same. Some findings pass with time alone,
	// and another replica may have recorded a state that this one never saw.
	lookAnyway = 30 * time.Second
	// lookShare keeps looking for events to a fiftieth of the time, however large the fleet.
	lookShare = 50
)

// lastLook is what the last look for events found. It spares the database while nothing changes.
type lastLook struct {
	// superseded is the channel of the view that was looked at, and so tells that view from later ones.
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
	// Until these are stored, the next look is due at once.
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

// sightings lists each finding and each policy's state. Those that may only be due to a server's restart are undecided.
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
			Topic:     history.Topic{Host: f.Host, Device: f.Device, Finding: f.Code},
			State:     history.Raised,
			Detail:    f.Detail,
			Undecided: f.Code == wire.HostDisconnected && rejoining[f.Host] != nil,
		})
	}
	surveys := map[string]*fleet.Survey{} // by tenant, as a tenant reads the events of its own policies
	for _, p := range snapshot.Policies {
		if surveys[p.Tenant] == nil {
			surveys[p.Tenant] = snapshot.SeenBy(p.Tenant).Survey()
		}
		status := surveys[p.Tenant].Status(p.Policy)
		sightings = append(sightings, history.Sighting{
			Topic:     history.Topic{Policy: p.Name},
			State:     string(status.State),
			Detail:    describeStatus(status),
			Revision:  p.Revision,
			Tenant:    p.Tenant,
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

	// A host whose replica is still there has left of its own accord.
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
	if status.Unreadable != "" {
		return "it cannot be read"
	}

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
	return cmp.Or(strings.Join(parts, ", "), "it matches no QP")
}
