package foreign

import (
	"context"
	"fmt"
	"testing"
)

func TestAUserWhoFillsItsPlacesHoldsUpNoOther(t *testing.T) {
	var gate Gate
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	var leave func()
	for range placesOfUser {
		leave, _ = gate.Enter(impatient, "mallory")
	}

	if _, err := gate.Enter(impatient, "mallory"); err == nil || !gate.Full(func() string { return "mallory" }) {
		t.Error("a user got more than its places")
	}
	if _, err := gate.Enter(impatient, "alice"); err != nil || gate.Full(func() string { return "alice" }) {
		t.Error("another user has to wait")
	}

	go leave()
	if _, err := gate.Enter(t.Context(), "mallory"); err != nil {
		t.Error(err)
	}
}

func TestAllUsersTogetherAreBounded(t *testing.T) {
	var gate Gate
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	entered := 0
	for user := range 2 * placesInAll {
		if _, err := gate.Enter(impatient, fmt.Sprint(user)); err == nil {
			entered++
		}
	}
	if entered != placesInAll {
		t.Errorf("%d entered, want %d", entered, placesInAll)
	}
}
