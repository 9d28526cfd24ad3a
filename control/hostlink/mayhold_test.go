package hostlink

import (
	"fmt"
	"slices"
	"testing"

	"qpacer/internal/stream"
	"qpacer/store"
	"qpacer/wire"
)

func TestANameIsStoredFromItsPushUntilTheHostHasCaughtUp(t *testing.T) {
	var m mayHold
	var stored []string
	save := func(names *store.NewList) error {
		if names != nil {
			stored = append(stored, names.String())
		}
		return nil
	}
	report := func(digest string, held ...string) {
		check(t, m.reporting(&stream.Report{Digest: digest, Holding: stream.Holding{Policies: stream.ListOf(held...)}}, save))
	}
	send := func(digest string, policies ...stream.Policy) {
		_, err := m.sending(&stream.Push{Digest: digest, Policies: policies}, save)
		check(t, err)
	}
	report("")
	send("1", stream.Policy{Name: "p"})
	report("1", "p")
	send("2")
	send("3", stream.Policy{Name: "p"})
	report("2") // it has dropped p, which is on its way again
	send("4")
	report("3", "p")
	if want := []string{"", "p"}; !slices.Equal(stored, want) {
		t.Fatalf("stored %q, want %q", stored, want)
	}
	report("4")
	if len(stored) != 3 || stored[2] != "" {
		t.Errorf("once the host had caught up, stored %q", stored)
	}
}

func TestAHostThatNeverCatchesUpMayHoldMoreNamesThanThereArePolicies(t *testing.T) {
	var m mayHold
	save := func(*store.NewList) error { return nil }
	check(t, m.reporting(&stream.Report{}, save))
	push := &stream.Push{Digest: "1"}
	for i := range 3 * wire.MaxStoredPolicies {
		push.Policies = append(push.Policies, stream.Policy{Name: fmt.Sprint("job-", i)})
	}
	_, err := m.sending(push, save)
	check(t, err)

	grew, err := m.sending(push, save)
	check(t, err)
	if grew {
		t.Error("the list lacks names that were stored, so the push would never be sent")
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
