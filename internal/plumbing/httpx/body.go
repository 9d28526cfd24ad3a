package httpx

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"qpacer/wire"
)

// MaxBodyBytes bounds a request's body, on routes that state no limit of their own.
const MaxBodyBytes = 1 << 20

// Body reads a request's body, up to a limit.
func Body(w http.ResponseWriter, r *http.Request, maxBytes int64) ([]byte, error) {
	tooLarge := wire.TooLarge.Errorf("the body is over this route's limit of %d MiB: send less at a time", maxBytes>>20)
	if r.ContentLength > maxBytes {
		return nil, tooLarge
	}

	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	}
	if err != nil {
		return nil, wire.InvalidRequest.Errorf("the body did not arrive whole: send it again")
	}
	return body, nil
}

// Decode reads a JSON body of at most MaxBodyBytes strictly.
func Decode[T any](w http.ResponseWriter, r *http.Request) (T, error) {
	body, err := Body(w, r, MaxBodyBytes)
	if err != nil {
		return *new(T), err
	}
	return Unmarshal[T](body)
}

// Unmarshal reads a JSON body strictly.
func Unmarshal[T any](body []byte) (T, error) {
	var value T
	err := Merge(body, &value)
	return value, err
}

// TrimBOM drops the byte order mark that some editors save.
func TrimBOM(body []byte) []byte { return bytes.TrimPrefix(body, []byte("\uFEFF")) }
