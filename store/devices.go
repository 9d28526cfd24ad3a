package store

import (
	"bytes"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/store/record"
)

// queueDevices stores the parts of devices. It leaves the operator's labels as they are.
func queueDevices(batch *pgx.Batch, observations ...*Observation) {
	devices := gather(observations, func(o *Observation) []record.Device { return o.Devices })
	if len(devices) > 0 {
		batch.Queue(`
			INSERT INTO devices (host, name, source, description, missing, findings, observed_at, tick)
			SELECT d.*, (SELECT tick FROM clock)
			FROM unnest($1::text[], $2::text[], $3::text[], $4::jsonb[], $5::boolean[], $6::jsonb[], $7::timestamptz[]) d
			ON CONFLICT (host, name) DO UPDATE SET source = excluded.source, description = excluded.description,
				missing = excluded.missing, findings = excluded.findings, observed_at = excluded.observed_at, tick = excluded.tick`,
			column(devices, func(d record.Device) string { return d.Host }),
			column(devices, func(d record.Device) string { return d.Name }),
			column(devices, func(d record.Device) string { return string(d.Source) }),
			column(devices, func(d record.Device) []byte { return jsonOf(d.Description) }),
			column(devices, func(d record.Device) bool { return d.Missing }),
			column(devices, func(d record.Device) []byte { return jsonOf(d.Findings) }),
			column(devices, func(d record.Device) time.Time { return d.ObservedAt }))
	}

	tables := gather(observations, func(o *Observation) []record.Blob { return o.QPs })
	queueBlobs(batch, tables, `
		INSERT INTO device_qps SELECT b.*, (SELECT tick FROM clock) FROM `+blobRows+`
		ON CONFLICT (host, device) DO UPDATE SET qps = excluded.qps, tick = excluded.tick`)

	rosters := gather(observations, func(o *Observation) []record.Blob { return o.Rosters })
	queueBlobs(batch, rosters, `
		INSERT INTO device_rosters SELECT b.*, (SELECT tick FROM clock) FROM `+blobRows+`
		ON CONFLICT (host, device) DO UPDATE SET roster = excluded.roster, tick = excluded.tick`)

	queueSamples(batch, observations)
}

// blobRows is the rows (host, device, data) of a statement for queueBlobs. All the blobs are joined into
// the last argument and cut apart again here, because the driver copies one value less often than an array.
const blobRows = `(SELECT host, device, substring(coalesce($5::bytea, '') FROM start FOR size) FROM unnest($1::text[], $2::text[], $3::integer[], $4::integer[]) u (host, device, start, size)) b`

// queueBlobs queues a statement that reads blobRows, unless there are no blobs.
func queueBlobs(batch *pgx.Batch, blobs []record.Blob, sql string) {
	if len(blobs) == 0 {
		return
	}

	starts := make([]int32, len(blobs))
	sizes := make([]int32, len(blobs))
	next := int32(1) // SQL counts bytes from 1
	for i, blob := range blobs {
		starts[i] = next
		sizes[i] = int32(len(blob.Data))
		next += sizes[i]
	}

	hosts := column(blobs, func(b record.Blob) string { return b.Host })
	devices := column(blobs, func(b record.Blob) string { return b.Name })
	data := column(blobs, func(b record.Blob) []byte { return b.Data })
	batch.Queue(sql, hosts, devices, starts, sizes, bytes.Join(data, nil))
}
