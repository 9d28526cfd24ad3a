package stream

import "errors"

// The library decodes only whole messages. This file has as much of CBOR as it takes to walk through one that may be too
// large to decode.

// The major types, from RFC 8949, section 3.1.
const (
	cborBytes = 2
	cborText  = 3
	cborArray = 4
	cborMap   = 5
	cborTag   = 6
)

const (
	// The low five bits of a head's first byte are its count, unless they are in this range. They then say that the count
	// follows in 1, 2, 4 or 8 bytes.
	firstLongHead = 24
	lastLongHead  = 27
	// longestHead is in bytes.
	longestHead = 9
	// cborNull is the whole encoding of null.
	cborNull = 0xf6
)

// cborHead begins each CBOR value. count is its number, its length, or how many items or pairs it has.
type cborHead struct {
	major byte
	count uint64
	size  int
}

// readHead reads the first head of data, which is not empty.
func readHead(data []byte) (cborHead, error) {
	head := cborHead{major: data[0] >> 5, count: uint64(data[0] & 0x1f), size: 1}
	if head.count > lastLongHead {
		return head, errors.New("it is not CBOR of definite length")
	}
	if head.count >= firstLongHead {
		countBytes := 1 << (head.count - firstLongHead)
		head.size = min(1+countBytes, len(data))
		head.count = 0
		for _, b := range data[1:head.size] {
			head.count = head.count<<8 | uint64(b)
		}
	}
	return head, nil
}
