package control

import (
	"context"
	"sync"

	"qpacer/internal/stream"
	"qpacer/store"
	"qpacer/store/record"
)

// trafficChunk is how many devices' rates a sum over the fleet has in memory at once.
const trafficChunk = 500

// rates reads the devices' measured traffic. It remembers what this replica's own streams have reported, as a
// plan for the whole fleet would otherwise read it all back while the hosts' answers wait for the database.
type rates struct {
	store *store.Store
	mu    sync.Mutex
	// own is by connection, and then by device.
	own map[string]map[string]stream.Traffic
}

func newRates(db *store.Store) *rates {
	return &rates{store: db, own: map[string]map[string]stream.Traffic{}}
}

func (r *rates) remember(connection string, traffic []record.Blob) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.own[connection] == nil {
		r.own[connection] = map[string]stream.Traffic{}
	}
	for _, blob := range traffic {
		r.own[connection][blob.Name] = blob.Data
	}
}

func (r *rates) forget(connection string, devices ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, device := range devices {
		delete(r.own[connection], device)
	}
}

func (r *rates) forgetAll(connection string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.own, connection)
}

// of returns the rates of each device in turn. It leaves out those of a host that is cut off, which say nothing of the present.
func (r *rates) of(ctx context.Context, devices []Located) ([]stream.Traffic, error) {
	traffic := make([]stream.Traffic, len(devices))
	places := map[record.DeviceKey]int{}
	var others []record.DeviceKey
	r.mu.Lock()
	for i, d := range devices {
		if !d.Host.Live(d.Device) || d.Host.Stale(d.Device) {
			continue
		}
		var known bool
		traffic[i], known = r.own[d.Host.Connection][d.Name]
		if !known {
			others = append(others, d.DeviceKey)
			places[d.DeviceKey] = i
		}
	}
	r.mu.Unlock()
	if len(others) == 0 {
		return traffic, nil
	}
	blobs, err := r.store.Traffic(ctx, others)
	for _, blob := range blobs {
		traffic[places[blob.DeviceKey]] = blob.Data
	}
	return traffic, err
}
