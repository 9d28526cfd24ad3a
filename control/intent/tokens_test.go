package intent_test

import (
	"crypto/sha256"
	"testing"

	"qpacer/control"
	"qpacer/control/auth"
	"qpacer/control/controltest"
	"qpacer/wire"
)

func TestATokenWorksFromItsCreationUntilItsDelete(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	identity := wire.Identity{Name: "nodes", Role: wire.Agent, Hosts: "gpu-*"}
	token, err := r.Intent.CreateToken(t.Context(), controltest.Operator, identity)
	controltest.Check(t, err)
	caller, _ := auth.Identify(r.Snapshot(), [sha256.Size]byte{}, token.Token)
	if caller.Identity != identity {
		t.Fatalf("the secret speaks for %+v", caller.Identity)
	}

	for _, taken := range []string{"nodes", auth.AdminActor, auth.SystemActor} {
		_, err := r.Intent.CreateToken(t.Context(), controltest.Operator, wire.Identity{Name: taken, Role: wire.Viewer})
		controltest.ExpectProblem(t, err, wire.Conflict)
	}

	controltest.Check(t, r.Intent.DeleteToken(t.Context(), controltest.Operator, "nodes"))
	if !caller.Revoked(r.Snapshot()) {
		t.Error("the token outlived its delete")
	}
}

func TestATokenMustHaveTheFieldsOfItsRole(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	for identity, field := range map[wire.Identity]string{
		{Name: "a", Role: "root"}:                          "role",
		{Name: "a", Role: wire.Agent}:                      "hosts",
		{Name: "a", Role: wire.Agent, Hosts: "gpu-["}:      "hosts",
		{Name: "a", Role: wire.Viewer, Hosts: "*"}:         "hosts",
		{Name: "a", Role: wire.Tenant}:                     "tenant",
		{Name: "a", Role: wire.Operator, Tenant: "vision"}: "tenant",
	} {
		_, err := r.Intent.CreateToken(t.Context(), controltest.Operator, identity)
		if problem := controltest.ProblemIn(t, err, wire.InvalidRequest); problem.Field != field {
			t.Errorf("%+v: the field at fault is %q, want %q", identity, problem.Field, field)
		}
	}
}
