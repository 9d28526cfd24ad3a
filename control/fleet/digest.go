package fleet

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"

	"qpacer/internal/stream"
)

// hash is 128 bits of SHA-256. The hash of a set is the sum of its members' hashes, so each policy is hashed only once.
type hash [2]uint64

func hashOf[T any](value T) hash {
	text, _ := json.Marshal(value) // sorts maps' keys, so every replica gets the same bytes
	sum := sha256.Sum256(text)
	return hash{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

func (h hash) plus(other hash) hash { return hash{h[0] + other[0], h[1] + other[1]} }

func (h hash) String() string {
	return hex.EncodeToString(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, h[0]), h[1]))
}

// setOwnHash hashes all that the host is to be told, except its policies and its grants.
func (h *Host) setOwnHash() {
	h.ownHash = hashOf(struct {
		Generation int64
		Overrides  stream.Overrides
	}{h.Generation, h.Overrides})
}

// setDigest adds the policies to that. The hash covers content and not only revision numbers, because a database that is
// restored from a backup hands the same numbers out again.
func (h *Host) setDigest() {
	h.DesiredDigest = h.ownHash.plus(h.sum).String()
	h.compareDigests()
}

// compareDigests must follow every change to the digest that the host reports, or to the one that it should have.
func (h *Host) compareDigests() {
	h.current = h.Digest != nil && *h.Digest == h.DesiredDigest
	h.displaced = nil
	if !h.current {
		h.displaced = &displacement{}
	}
}
