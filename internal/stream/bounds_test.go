package stream

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestAStreamedPushReadsAsAnEncodedOne(t *testing.T) {
	for _, policies := range []int{1, 23, 24, 300} {
		push := &Push{Digest: "d", Whole: true, Removed: []string{"old"}, Now: time.Unix(1, 0).UTC()}
		for i := range policies {
			push.Policies = append(push.Policies, Policy{Name: "p", Revision: int64(i), QPSelector: strings.Repeat("a", 200)})
		}
		var streamed bytes.Buffer
		if err := push.Stream(&streamed); err != nil {
			t.Fatal(err)
		}
		got, err := DecodePush(streamed.Bytes())
		if want, _ := DecodePush(Encode(push)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("with %d policies: got %+v (%v)", policies, got, err)
		}
	}
}

func TestItemsAreCountedAcrossListsButNotInsideText(t *testing.T) {
	wide := map[int]bool{}
	for i := range 40 {
		wide[i] = true
	}

	// The last string's bytes would read as the head of a long list.
	data := Encode([]any{make([]int, 300), [][]uint64{{1 << 40}, {}}, wide, struct{ A, B float64 }{}, []byte{0x99, 0xff, 0xff}})
	const items = 5 + 300 + 2 + 1 + 40
	if checkItems(data, items) != nil || checkItems(data, items-1) == nil {
		t.Errorf("the count is not %d", items)
	}

	for end := range data {
		_ = checkItems(data[:end], items) // must not panic
	}
	for _, endless := range [][]byte{{0x9f}, {0x9b, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}} {
		if checkItems(append([]byte{0x82}, endless...), items) == nil {
			t.Errorf("%x passes", endless)
		}
	}
}
