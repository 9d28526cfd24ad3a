package intent

import (
	"testing"

	"qpacer/policy"
	"qpacer/wire"
)

// A caller may share them, as every demo in a process does.
func TestApplyLeavesItsCallersPoliciesAlone(t *testing.T) {
	twice := []wire.Policy{{Spec: policy.Spec{Name: "cap"}}, {Spec: policy.Spec{Name: "cap"}}}
	if _, err := new(Intent).Apply(t.Context(), Write{Tenant: "vision"}, wire.Apply{Policies: twice}); err == nil {
		t.Error("a name that is listed twice was accepted")
	}
	if twice[0].Name != "cap" {
		t.Errorf("the caller's policy is now named %q", twice[0].Name)
	}
}
