package stream

import "github.com/fxamacker/cbor/v2"

// RawPush is a Push whose policies are still encoded. Each decodes as the other. An agent keeps each policy in that form,
// to compare it and to save it with no further work.
type RawPush struct {
	Push
	// Policies hides that of Push.
	Policies []cbor.RawMessage `cbor:"3,keyasint,omitempty"`
}

// DecodeRawPush is DecodePush, but leaves each policy to Decode.
func DecodeRawPush(data []byte) (*RawPush, error) { return decodeStrictly[RawPush](data) }
