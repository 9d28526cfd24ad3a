package stream

import (
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"
)

var (
	encoder = must(cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode())
	decoder = must(cbor.DecOptions{MaxArrayElements: MaxQPsPerDevice * 2, MaxMapPairs: MaxQPsPerDevice}.DecMode())
	// strictDecoder refuses a field that it does not know.
	strictDecoder = must(cbor.DecOptions{ExtraReturnErrors: cbor.ExtraDecErrorUnknownField, MaxArrayElements: MaxQPsPerDevice * 2}.DecMode())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("stream: %v", err))
	}
	return value
}

// Encode writes a message, or a part that is stored, as CBOR. None of our types can fail to encode.
func Encode[T any](value T) []byte { return must(encoder.Marshal(value)) }

// Decode reads what Encode wrote. It ignores fields that it does not know, so that releases can be mixed.
func Decode[T any](data []byte) (*T, error) {
	value := new(T)
	err := decoder.Unmarshal(data, value)
	_, longList := errors.AsType[*cbor.MaxArrayElementsError](err)
	_, longMap := errors.AsType[*cbor.MaxMapPairsError](err)
	if longList || longMap {
		return nil, tooLarge("%v", err)
	}
	if err != nil {
		return nil, err
	}
	return value, nil
}

// DecodePush reads a server's message. A field that it does not know is an error, since a host must not
// acknowledge what it did not understand. Inside a Policy, such a field costs only that policy.
func DecodePush(data []byte) (*Push, error) { return decodeStrictly[Push](data) }

func decodeStrictly[T any](data []byte) (*T, error) {
	value := new(T)
	if err := strictDecoder.Unmarshal(data, value); err != nil {
		return nil, err
	}
	return value, nil
}
