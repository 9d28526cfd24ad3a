package record

import (
	"reflect"
	"testing"

	"qpacer/internal/rules"
	"qpacer/internal/stream/streamtest"
)

func TestEveryFieldOfAPolicyIsStored(t *testing.T) {
	for _, spec := range streamtest.EveryField {
		want, err := rules.Compile(spec, 7)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := DecodePolicy(spec.Name, EncodePolicy(want.Spec), 7); err != nil || !reflect.DeepEqual(got.Spec, want.Spec) {
			t.Errorf("a field is missing from policyForm (%v):\n got %+v\nwant %+v", err, got.Spec, want.Spec)
		}
	}
}
