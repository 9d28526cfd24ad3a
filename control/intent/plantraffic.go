package intent

import (
	"context"
	"slices"

	"qpacer/control/fleet"
	"qpacer/control/plan"
	"qpacer/control/query"
	"qpacer/wire"
)

// deviceChange is a write that changes some devices of one host.
type deviceChange struct {
	before, after *fleet.Snapshot
	host          string
	devices       []string
}

// planFor plans a change to devices. Such a plan refuses nothing, so it is made once the lock has been given up.
func (in *Intent) planFor(ctx context.Context, c deviceChange) *wire.Plan {
	draft := plan.ForDevices(c.before, c.after, c.host, c.devices)
	in.completePlan(ctx, draft)
	return draft.Plan
}

// completePlan gives a plan, which may be nil, its traffic. The write may be stored by now, so if the
// rates cannot be read, the traffic stays unknown and nothing fails.
func (in *Intent) completePlan(ctx context.Context, draft *plan.Draft) {
	if draft == nil {
		return
	}
	for part := range slices.Chunk(draft.Devices(), query.TrafficChunk) {
		devices := make([]query.Located, len(part))
		for i, d := range part {
			devices[i] = query.Located{Host: d.Host, Device: d.Device}
		}
		traffic, err := in.queries.Traffic(ctx, devices)
		if err != nil {
			draft.Traffic.MeasuredQPs = 0
			return
		}
		for i, d := range part {
			draft.Measure(d, traffic[i])
		}
	}
	draft.Complete()
}
