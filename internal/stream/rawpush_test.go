package stream_test

import (
	"bytes"
	"testing"
	"time"

	"qpacer/internal/stream"
)

// An agent saves a RawPush, and its predecessors and successors may read that as a Push.
func TestARawPushSaysWhatItsPushDoes(t *testing.T) {
	sent := stream.Encode(stream.Push{
		Digest: "set", Whole: true, Removed: []string{"r"}, Now: time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC),
		Policies: []stream.Policy{{Name: "p", Kbps: 5}, {Name: "q", QPSelector: "job=1"}},
	})
	raw := must(stream.DecodeRawPush(sent))
	again := stream.Encode(must(stream.DecodePush(stream.Encode(raw))))
	if len(raw.Policies) != 2 || !bytes.Equal(again, sent) {
		t.Errorf("%x became %x", sent, again)
	}
	if _, err := stream.DecodeRawPush(stream.Encode(map[int]any{1: "digest", 99: true})); err == nil {
		t.Error("a field that is not known is passed over")
	}
}
