package query

import (
	"context"

	"qpacer/internal/stream"
	"qpacer/store/record"
)

// TrafficChunk is how many devices' rates a sum over the fleet has in memory at once.
const TrafficChunk = 500

// ReportedTraffic returns a device's rates without asking the database, if this replica holds its host's stream.
type ReportedTraffic func(connection, device string) (traffic stream.Traffic, known bool)

// Traffic returns the measured rates of the devices, in their order. A device whose host is cut off gets none,
// because its last rates say nothing of the present.
func (q *Queries) Traffic(ctx context.Context, devices []Located) ([]stream.Traffic, error) {
	traffic := make([]stream.Traffic, len(devices))
	var toRead []record.DeviceKey
	indexOf := map[record.DeviceKey]int{}
	for i, d := range devices {
		if !d.Host.Live(d.Device) || d.Host.Stale(d.Device) {
			continue
		}
		var known bool
		traffic[i], known = q.reported(d.Host.Connection, d.Name)
		if !known {
			toRead = append(toRead, d.DeviceKey)
			indexOf[d.DeviceKey] = i
		}
	}
	if len(toRead) == 0 {
		return traffic, nil
	}

	blobs, err := q.store.Traffic(ctx, toRead)
	for _, blob := range blobs {
		traffic[indexOf[blob.DeviceKey]] = blob.Data
	}
	return traffic, err
}
