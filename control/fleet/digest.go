package fleet

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"

	"qpacer/internal/stream"
)

// hash is 128 bits of SHA-256. A set's is the sum of its members', so none is hashed twice.
type hash [2]uint64

func hashOf[T any](value T) hash {
	text, _ := json.Marshal(value) // sorts maps' keys, so every replica gets the same bytes
	sum := sha256.Sum256(text)
	return hash{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

func (h hash) String() string {
	return hex.EncodeToString(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, h[0]), h[1]))
}

// setDigest names all that the host is to be told but its grants. It covers content and not only
// revisions, which a database restored from a backup hands out again.
func (h *Host) setDigest() {
	sum := hashOf(struct {
		Generation int64
		Overrides  stream.Overrides
	}{h.Generation, h.Overrides})
	for _, p := range h.Desired {
		sum[0], sum[1] = sum[0]+p.hash[0], sum[1]+p.hash[1]
	}
	h.DesiredDigest = sum.String()
	h.compareDigests()
}

func (h *Host) compareDigests() {
	h.current = h.Digest != nil && *h.Digest == h.DesiredDigest
	h.displaced = nil
	if !h.current {
		h.displaced = &displacement{}
	}
}
