package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
)

const sumColumns = `tx_bytes, gap_bytes, peak_bytes, allowed_bits, measured, capped, held, estimated, outside_bytes`

// sumTargets returns the targets for scanning a row that has some other columns, and then sumColumns.
func sumTargets(s *history.Sum, others ...any) []any {
	return append(others,
		&s.TxBytes, &s.GapBytes, &s.PeakBytes, &s.AllowedBits,
		(*int64)(&s.Measured), (*int64)(&s.Capped), (*int64)(&s.Held), &s.Estimated, &s.OutsideBytes)
}

// stepGroup is steps of one partition.
type stepGroup struct {
	partition string
	tier      history.Tier
	keys      []history.Key
}

// post reads the steps that the sheet touches, and writes them back with it added.
func (r *usageRecording) post(ctx context.Context, directory *history.Directory, sheet *history.Sheet) error {
	var partitions []string
	tables := column(stepTables[:], func(p partitioned) string { return p.name })
	collect(r.batch.Queue(partitionsQuery, tables), pgx.RowTo[string], &partitions)
	if err := r.send(ctx); err != nil {
		return err
	}

	steps := sheet.Touched()
	groups := r.groupByPartition(steps, partitions)

	// The new partitions are made first, since the driver cannot describe a statement before its table is there.
	if err := r.send(ctx); err != nil {
		return err
	}

	for _, group := range groups {
		r.queueRead(group, steps[group.tier])
	}
	if err := r.send(ctx); err != nil {
		return err
	}

	gains := sheet.Post(steps)
	for _, group := range groups {
		r.queueWrite(group, steps[group.tier])
	}
	r.queueGains(directory, gains)
	return r.send(ctx)
}

// groupByPartition sorts the steps into their partitions, and queues the making of those that do not exist.
func (r *usageRecording) groupByPartition(steps history.Steps, partitions []string) (groups []stepGroup) {
	for tier, table := range stepTables {
		keys := slices.SortedFunc(maps.Keys(steps[tier]), func(a, b history.Key) int {
			return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Series, b.Series))
		})
		for len(keys) > 0 {
			end := keys[0].Start.Floor(table.span()) + table.span()
			n, _ := slices.BinarySearchFunc(keys, end, func(k history.Key, end history.Millis) int { return cmp.Compare(k.Start, end) })
			partition := table.prepare(&r.batch, &partitions, keys[0].Start)
			groups = append(groups, stepGroup{partition, history.Tier(tier), keys[:n]})
			keys = keys[n:]
		}
	}
	return groups
}

func startOf(k history.Key) int64 { return int64(k.Start) }

func seriesOf(k history.Key) int32 { return int32(k.Series) }

// queueRead fills in those of a group's steps that are stored already.
func (r *usageRecording) queueRead(group stepGroup, steps map[history.Key]*history.Step) {
	query := r.batch.Queue(`
		SELECT start, series, extents, `+sumColumns+` FROM unnest($1::bigint[], $2::integer[]) k (t, id),
			LATERAL (SELECT * FROM `+group.partition+` WHERE start = t AND series = id OFFSET 0) step`,
		column(group.keys, startOf), column(group.keys, seriesOf))

	query.Query(func(rows pgx.Rows) error {
		var key history.Key
		var sum history.Sum
		var extents []byte
		targets := sumTargets(&sum, (*int64)(&key.Start), (*int32)(&key.Series), &extents)
		_, err := pgx.ForEachRow(rows, targets, func() error {
			step := steps[key]
			step.Sum = sum
			if extents != nil {
				_, _ = binary.Decode(extents, binary.LittleEndian, &step.Extents) // without them, times that overlap may count twice in this step
			}
			return nil
		})
		return err
	})
}

// queueWrite stores a group's steps. Only steps of ten seconds have extents.
func (r *usageRecording) queueWrite(group stepGroup, steps map[history.Key]*history.Step) {
	rows := column(group.keys, func(k history.Key) *history.Step { return steps[k] })
	extents := make([][]byte, len(rows))
	if group.tier == history.TenSeconds {
		for i, step := range rows {
			extents[i], _ = binary.Append(nil, binary.LittleEndian, step.Extents) // it has a fixed size
		}
	}

	r.batch.Queue(`
		INSERT INTO `+group.partition+` (start, series, extents, `+sumColumns+`)
		SELECT * FROM unnest($1::bigint[], $2::integer[], $3::bytea[], $4::float8[], $5::float8[], $6::float8[], $7::float8[],
			$8::integer[], $9::integer[], $10::integer[], $11::boolean[], $12::float8[])
		ON CONFLICT (start, series) DO UPDATE SET extents = excluded.extents,
			tx_bytes = excluded.tx_bytes, gap_bytes = excluded.gap_bytes, peak_bytes = excluded.peak_bytes,
			allowed_bits = excluded.allowed_bits, measured = excluded.measured, capped = excluded.capped, held = excluded.held, estimated = excluded.estimated,
			outside_bytes = excluded.outside_bytes`,
		column(group.keys, startOf), column(group.keys, seriesOf), extents,
		column(rows, func(s *history.Step) float64 { return s.TxBytes }),
		column(rows, func(s *history.Step) float64 { return s.GapBytes }),
		column(rows, func(s *history.Step) float64 { return s.PeakBytes }),
		column(rows, func(s *history.Step) float64 { return s.AllowedBits }),
		column(rows, func(s *history.Step) int32 { return int32(s.Measured) }),
		column(rows, func(s *history.Step) int32 { return int32(s.Capped) }),
		column(rows, func(s *history.Step) int32 { return int32(s.Held) }),
		column(rows, func(s *history.Step) bool { return s.Estimated }),
		column(rows, func(s *history.Step) float64 { return s.OutsideBytes }))
}
