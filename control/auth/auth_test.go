package auth

import (
	"crypto/sha256"
	"testing"

	"qpacer/control/fleet"
	"qpacer/store/record"
	"qpacer/wire"
)

const adminSecret = "the admin's secret"

var adminHash = sha256.Sum256([]byte(adminSecret))

// withTokens returns a snapshot in which each token's secret is its name.
func withTokens(identities ...wire.Identity) *fleet.Snapshot {
	rows := &record.Delta{Tokens: []record.Token{}}
	for _, identity := range identities {
		hash := sha256.Sum256([]byte(identity.Name))
		rows.Tokens = append(rows.Tokens, record.Token{Identity: identity, SHA256: hash[:]})
	}
	return new(fleet.Snapshot).Apply(rows, nil)
}

func TestASecretSpeaksOnlyForItsOwnToken(t *testing.T) {
	operator := wire.Identity{Name: "operator", Role: wire.Operator}
	tenant := wire.Identity{Name: "tenant", Role: wire.Tenant, Tenant: "vision"}
	lostItsTenant := wire.Identity{Name: "lost", Role: wire.Tenant}
	gainedATenant := wire.Identity{Name: "gained", Role: wire.Operator, Tenant: "vision"}
	snapshot := withTokens(operator, tenant, lostItsTenant, gainedATenant)

	var nobody wire.Identity
	for secret, want := range map[string]wire.Identity{
		adminSecret: {Name: AdminActor, Role: wire.Admin},
		"operator":  operator,
		"tenant":    tenant,
		"lost":      nobody,
		"gained":    nobody,
		"Operator":  nobody,
		"":          nobody,
	} {
		caller, known := Identify(snapshot, adminHash, secret)
		if caller.Identity != want || known != (want != nobody) {
			t.Errorf("%q speaks for %+v (known: %t), want %+v", secret, caller.Identity, known, want)
		}
	}
}

func TestOnlyAStoredTokenCanBeRevoked(t *testing.T) {
	before := withTokens(wire.Identity{Name: "node", Role: wire.Agent, Hosts: "*"})
	after := withTokens()

	agent, _ := Identify(before, adminHash, "node")
	if agent.Revoked(before) || !agent.Revoked(after) {
		t.Errorf("revoked before the delete: %t, and after it: %t", agent.Revoked(before), agent.Revoked(after))
	}
	admin, _ := Identify(before, adminHash, adminSecret)
	if admin.Revoked(after) {
		t.Error("the replica's own token counts as revoked")
	}
}

func TestWhoMayOpenAHostsStream(t *testing.T) {
	for _, c := range []struct {
		role        wire.Role
		hosts, host string
		want        bool
	}{
		{wire.Admin, "", "gpu-1", true},
		{wire.Agent, "gpu-*", "gpu-1", true},
		{wire.Agent, "cpu-*, gpu-?", "gpu-1", true},
		{wire.Agent, "gpu-?", "gpu-10", false},
		{wire.Agent, "gpu", "gpu-1", false},
		{wire.Agent, "gpu-[", "gpu-1", false},
		{wire.Agent, "", "gpu-1", false},
		{wire.Operator, "*", "gpu-1", false},
	} {
		caller := Caller{Identity: wire.Identity{Role: c.role, Hosts: c.hosts}}
		if got := caller.MayConnectAs(c.host); got != c.want {
			t.Errorf("%s for %q may connect as %s: %t", c.role, c.hosts, c.host, got)
		}
	}
}
