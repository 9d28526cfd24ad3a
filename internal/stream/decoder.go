package stream

import (
	"crypto/sha256"
	"runtime"
	"sync"
	"weak"
)

// Decoder decodes QP tables and rosters, and gives the same value to all who bring the same bytes. A job often
// does like work on every card, so a fleet has far fewer distinct tables than devices. Callers must therefore
// never change what a Decoder returns, and may take equal pointers as proof of equal content.
//
// Sharing does not depend on where the bytes come from, so a replica that only reads a host from the database shares its
// tables just as the replica that holds its stream does.
//
// A Decoder keeps no value alive. It remembers a value only for as long as some caller holds it, so its memory
// is one small entry for each value in use.
//
// A Decoder is safe for concurrent use. A nil Decoder decodes afresh each time, and shares nothing.
type Decoder struct {
	tables  *byContent[QPTable]
	rosters *byContent[Roster]
}

// NewDecoder returns a Decoder that has seen nothing. A replica needs only one.
func NewDecoder() *Decoder {
	return &Decoder{tables: newByContent[QPTable](), rosters: newByContent[Roster]()}
}

// Table decodes a stored table, and checks it.
func (d *Decoder) Table(data []byte) (*QPTable, error) {
	if d == nil {
		return DecodeQPTable(data)
	}
	return d.tables.get(data, DecodeQPTable)
}

// ReportedTable is Table for bytes that come straight from a host, and so may be too large to decode.
func (d *Decoder) ReportedTable(data []byte) (*QPTable, error) {
	if d == nil {
		return decodeWithinBounds(data)
	}
	return d.tables.get(data, decodeWithinBounds)
}

func decodeWithinBounds(data []byte) (*QPTable, error) {
	if err := CheckTableSize(data); err != nil {
		return nil, err
	}
	return DecodeQPTable(data)
}

// Roster decodes a roster, and checks it.
func (d *Decoder) Roster(data []byte) (*Roster, error) {
	if d == nil {
		return DecodeRoster(data)
	}
	return d.rosters.get(data, DecodeRoster)
}

// Len counts the tables and rosters that the Decoder remembers.
func (d *Decoder) Len() int { return d.tables.len() + d.rosters.len() }

// contentHash names some encoded bytes. The hash is cryptographic, so that no host can make its table pass for another's.
type contentHash [sha256.Size]byte

// byContent finds the decoded values that are still in use by the hash of their bytes.
type byContent[T any] struct {
	mu     sync.Mutex
	values map[contentHash]weak.Pointer[T]
}

func newByContent[T any]() *byContent[T] {
	return &byContent[T]{values: map[contentHash]weak.Pointer[T]{}}
}

// get calls decode without the lock, so that a large table holds up no other caller.
func (c *byContent[T]) get(data []byte, decode func([]byte) (*T, error)) (*T, error) {
	hash := contentHash(sha256.Sum256(data))
	if known := c.find(hash); known != nil {
		return known, nil
	}

	value, err := decode(data)
	if err != nil {
		return nil, err
	}
	return c.remember(hash, value), nil
}

func (c *byContent[T]) find(hash contentHash) *T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values[hash].Value()
}

// remember returns the value to share, which is another caller's if that caller decoded the same bytes first.
func (c *byContent[T]) remember(hash contentHash, value *T) *T {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.values[hash].Value(); known != nil {
		return known
	}
	c.values[hash] = weak.Make(value)
	runtime.AddCleanup(value, c.forget, hash)
	return value
}

// forget runs some time after a value has been collected. By then the same bytes may have a new value, which stays.
func (c *byContent[T]) forget(hash contentHash) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values[hash].Value() == nil {
		delete(c.values, hash)
	}
}

func (c *byContent[T]) len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.values)
}
