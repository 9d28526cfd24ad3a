package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/stream"
	"qpacer/store/record"
)

// HostTime is a time that belongs to a host.
type HostTime struct {
	Host string
	Time time.Time
}

// LastSeen returns when each of these hosts was last heard from, if ever.
func (s *Store) LastSeen(ctx context.Context, hosts []string) ([]HostTime, error) {
	return read(ctx, s, "read when hosts were last seen", pgx.RowToStructByPos[HostTime],
		`SELECT name, last_seen FROM hosts WHERE name = ANY ($1) AND last_seen IS NOT NULL`, hosts)
}

// Ledgers returns the counters of these hosts' devices, in order.
func (s Reads) Ledgers(ctx context.Context, hosts []string) ([]record.Ledger, error) {
	return read(ctx, s, "read counters", pgx.RowToStructByPos[record.Ledger], `
		SELECT host, device, (SELECT names FROM device_counter_names n WHERE n.host = c.host AND n.device = c.device), ledger
		FROM device_counters c WHERE host = ANY ($1) ORDER BY host, device`, hosts)
}

// Traffic returns the encoded rates of these devices. It leaves out a device that has none, or whose stored rates are cut short.
func (s *Store) Traffic(ctx context.Context, devices []record.DeviceKey) ([]record.Blob, error) {
	return read(ctx, s, "read traffic", scanBlob, `
		SELECT t.* FROM unnest($1::text[], $2::text[]) d (host, device),
			LATERAL (SELECT host, device, traffic FROM device_traffic WHERE host = d.host AND device = d.device AND length(traffic) % $3 = 0 OFFSET 0) t`,
		column(devices, func(d record.DeviceKey) string { return d.Host }),
		column(devices, func(d record.DeviceKey) string { return d.Name }),
		stream.TrafficRecordBytes)
}
