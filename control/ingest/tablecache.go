package ingest

import (
	"bytes"
	"sync"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/store/record"
)

// TableCache hands the QP tables and rosters that sessions have decoded to the mirror, which would otherwise
// decode the same bytes again when it reads them back.
type TableCache struct {
	tables  handover[stream.QPTable]
	rosters handover[stream.Roster]
}

func (c *TableCache) Table(blob record.Blob) (*stream.QPTable, error) {
	return c.tables.take(blob, fleet.Plain{}.Table)
}

func (c *TableCache) Roster(blob record.Blob) (*stream.Roster, error) {
	return c.rosters.take(blob, fleet.Plain{}.Roster)
}

func (c *TableCache) drop(key record.DeviceKey) {
	c.tables.drop(key)
	c.rosters.drop(key)
}

// handover holds one decoded value a device at most.
type handover[T any] struct {
	mu      sync.Mutex
	offered map[record.DeviceKey]decoded[T]
}

type decoded[T any] struct {
	data  []byte
	value *T
}

func (h *handover[T]) offer(blob record.Blob, value *T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.offered == nil {
		h.offered = map[record.DeviceKey]decoded[T]{}
	}
	h.offered[blob.DeviceKey] = decoded[T]{blob.Data, value}
}

func (h *handover[T]) drop(key record.DeviceKey) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.offered, key)
}

func (h *handover[T]) take(blob record.Blob, decode func(record.Blob) (*T, error)) (*T, error) {
	h.mu.Lock()
	offered := h.offered[blob.DeviceKey]
	hit := offered.value != nil && bytes.Equal(offered.data, blob.Data)
	if hit {
		delete(h.offered, blob.DeviceKey)
	}
	h.mu.Unlock()
	if hit {
		return offered.value, nil
	}
	return decode(blob)
}
