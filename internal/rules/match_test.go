package rules

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"qpacer/rdma"
)

func TestFoldedSelectorsAgreeWithKubernetes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	number := func() string { return pick("0", "1", "2", "3", "9223372036854775807") }
	value := func() string { return pick(number(), "x", "") }
	matched := 0
	for range 20_000 {
		var terms []string
		for range 1 + random.IntN(3) {
			key := pick("a", "b", "c")
			terms = append(terms, pick(key, "!"+key, key+"="+value(), key+"!="+value(), key+">"+number(), key+"<"+number(),
				fmt.Sprintf("%s in (%s,%s)", key, number(), value()), fmt.Sprintf("%s notin (%s,%s)", key, number(), value())))
		}
		for i := range random.IntN(2) * 2 * fewConditions {
			terms = append(terms, fmt.Sprint("!k", i))
		}
		have := rdma.Labels{}
		for range random.IntN(4) {
			have[pick("a", "b", "c", "a", "b", "c", "k3")] = value()
		}
		text := strings.Join(terms, ",")
		reference, err := labels.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		devices, _ := ParseDeviceSelector(text)
		qps, _ := ParseQPSelector(text)
		want := reference.Matches(labels.Set(maps.Clone(have)))
		if devices.Matches(&Target{Labels: have, Device: &rdma.Device{}}) != want || qps.Matches(&rdma.Class{Labels: have.Set()}) != want {
			t.Fatalf("%q on %v: want %t", text, have, want)
		}
		if want {
			matched++
		}
	}
	if matched < 2000 {
		t.Errorf("only %d cases match", matched)
	}
}

func TestALongSelectorStillSeesReservedKeys(t *testing.T) {
	const padding = "!a,!b,!c,!d,!e,!f,!g,!h,!i,"
	devices, _ := ParseDeviceSelector(padding + "host!=x")
	qps, _ := ParseQPSelector(padding + "type!=RC")
	if devices.Matches(&Target{Host: "x"}) || !devices.Matches(&Target{Host: "y"}) || qps.Matches(&rdma.Class{Type: rdma.RC}) || !qps.Matches(&rdma.Class{Type: rdma.UD}) {
		t.Error("a term on a reserved key is passed over")
	}
}

// countedLabels counts the look-ups that a match makes.
type countedLabels struct {
	*targetLabels
	lookups int
}

func (c *countedLabels) Lookup(key string) (string, bool) {
	c.lookups++
	return c.targetLabels.Lookup(key)
}

func TestAMatchCostsNoMoreThanTheSubjectHasLabels(t *testing.T) {
	for _, term := range []string{"host!=x%d", "!k%d", "k%d", "rack>%d"} {
		terms := make([]string, 350)
		for i := range terms {
			terms[i] = fmt.Sprintf(term, i)
		}
		long, err := ParseDeviceSelector(strings.Join(terms, ","))
		device := &countedLabels{targetLabels: &targetLabels{Host: "h", Labels: rdma.Labels{"rack": "999"}, Device: &rdma.Device{}}}
		long.matches(device)
		if err != nil || device.lookups > 1 {
			t.Errorf("350 terms like %s took %d look-ups (%v)", term, device.lookups, err)
		}
	}
}
