package stream_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
)

func TestAnOutlineIsTheSameWhetherItIsReadOrCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		message := stream.Encode(streamtest.Damaged(random, "a", "b"))
		want, err := stream.DecodeReport(message)
		if err != nil {
			continue
		}
		want.CutToOutline()
		if got, err := stream.ReadOutline(bytes.NewReader(message)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v (%v), want %+v", got, err, want)
		}
		if _, err := stream.ReadOutline(bytes.NewReader(message[:random.IntN(len(message))])); err == nil {
			t.Fatal("a message that is cut short has an outline")
		}
	}
}

func TestAnOutlineOfRubbishIsAnError(t *testing.T) {
	longest := bytes.Repeat([]byte{0xff}, 8)
	for what, message := range map[string][]byte{
		"deep nesting":          append([]byte{0xa1, 4}, bytes.Repeat([]byte{0x81}, 1_000_000)...),
		"an endless list":       append([]byte{0xa1, 4, 0x9b}, longest...),
		"endless dropped bytes": append([]byte{0xa1, 4, 0x5b}, longest...),
		"an endless digest":     append([]byte{0xa1, 2, 0x7b}, longest...),
		"two reports":           {0xa0, 0xa0},
	} {
		if _, err := stream.ReadOutline(bytes.NewReader(message)); err == nil {
			t.Errorf("%s passes", what)
		}
	}
}

func TestALargeTableNamesEachPolicyOnce(t *testing.T) {
	name := func(i int) string { return fmt.Sprintf("%063d", i) }
	table := &stream.QPTable{}
	for qpn := range 200 {
		group := streamtest.Group(uint32(qpn), "a")
		for i := range qpn % 20 {
			group.Others = append(group.Others, policy.Standing{Policy: name(i), Outcome: policy.Outcome{Status: policy.Overridden}})
			group.Shaper.Budgets = append(group.Shaper.Budgets[:min(i, 3)], name(100+i))
		}
		table.Groups = append(table.Groups, group)
	}

	data := table.Encode()
	if got, err := stream.DecodeQPTable(data); err != nil || !reflect.DeepEqual(got, table) {
		t.Errorf("it reads back as another table (%v)", err)
	}

	if n := bytes.Count(data, []byte(name(0))); n != 1 {
		t.Errorf("a name is in it %d times", n)
	}
}

func TestALargePushComesInPartsThatLiftNothingOnTheWay(t *testing.T) {
	push := &stream.Push{Digest: "d", Whole: true}
	for _, name := range []string{"a:1", "a:2", "a:3", "b:1", "emergency", "z:1"} {
		push.Policies = append(push.Policies, stream.Policy{Name: name, QPSelector: strings.Repeat("x", 4000)})
	}
	held := func() []string { return []string{"a:1", "old"} }
	if parts := push.Parts(stream.MaxPartBytes, held); len(parts) != 1 || parts[0] != push {
		t.Errorf("a push that fits has %d parts", len(parts))
	}

	const limit = 10_000
	var got []string
	for _, part := range push.Parts(limit, held) {
		var names []string
		for p := range slices.Values(part.Policies) {
			names = append(names, p.Name)
		}
		got = append(got, fmt.Sprint(part.Digest, names, part.Removed))
		if size := len(stream.Encode(part)); size > limit || part.Whole {
			t.Errorf("part %s has %d bytes, and Whole is %t", part.Digest, size, part.Whole)
		}
	}
	if want := []string{"d-0[emergency a:1] []", "d-1[a:2 a:3] []", "d[b:1 z:1] [old]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
