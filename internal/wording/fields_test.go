package wording_test

import (
	"reflect"
	"strings"
	"testing"

	"qpacer/internal/stream/streamtest"
	"qpacer/internal/wording"
	"qpacer/policy"
)

func TestEveryFieldOfAPolicyHasARow(t *testing.T) {
	for member := range reflect.TypeFor[policy.Spec]().Fields() {
		key, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		_, found := wording.FindField(key)
		if !found && key != "rate_kbps" {
			t.Errorf("add a row for %s to wording.Fields", key)
		}
	}
}

func TestAPolicyIsTheSameAfterItIsSpeltAndTypedAgain(t *testing.T) {
	for _, spec := range streamtest.EveryField {
		want, err := spec.Normalize()
		if err != nil {
			t.Fatal(err)
		}
		var typed policy.Spec
		for _, field := range wording.Fields {
			if err := field.Set(&typed, field.Text(&want)); err != nil {
				t.Fatalf("%s: %v", field.Key, err)
			}
		}
		got, err := typed.Normalize()
		if err != nil || !got.Equal(want) {
			t.Errorf("got %+v, %v, want %+v", got, err, want)
		}
	}
}
