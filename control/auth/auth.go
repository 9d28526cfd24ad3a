// Package auth says whom a token speaks for. It judges by a snapshot alone, and leaves to api what each role may do.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"path"
	"strings"

	"qpacer/control/fleet"
	"qpacer/wire"
)

// The actors that no stored token can be named after.
const (
	AdminActor  = "admin"
	SystemActor = "qpacer"
)

// NewSecret returns a token with 130 random bits, which is why one round of SHA-256 is enough to store it.
func NewSecret() string { return "qp_" + rand.Text() }

// Caller is who made a request.
type Caller struct {
	wire.Identity
	// stored is the hash of a token that can be revoked, or nil.
	stored *[sha256.Size]byte
}

// Identify returns who a secret speaks for. admin is the hash of the replica's own admin token.
func Identify(snapshot *fleet.Snapshot, admin [sha256.Size]byte, secret string) (Caller, bool) {
	// Comparing hashes tells a timing attack nothing about the secret.
	hash := sha256.Sum256([]byte(secret))
	if hash == admin {
		return Caller{Identity: wire.Identity{Name: AdminActor, Role: wire.Admin}}, true
	}

	token := snapshot.Token(hash)
	if token == nil {
		return Caller{}, false
	}
	// A tenant's token whose row has lost its tenant must not pass for one that sees everything.
	isTenantsToken := token.Role == wire.Tenant
	namesTenant := token.Tenant != ""
	if isTenantsToken != namesTenant {
		return Caller{}, false
	}
	return Caller{Identity: token.Identity, stored: &hash}, true
}

// Revoked reports whether a snapshot lacks the stored token by which the caller was identified.
func (c Caller) Revoked(snapshot *fleet.Snapshot) bool {
	return c.stored != nil && snapshot.Token(*c.stored) == nil
}

// MayConnectAs reports whether the caller may open this host's stream.
func (c Caller) MayConnectAs(host string) bool {
	if c.Role != wire.Agent {
		return c.Role == wire.Admin
	}
	for pattern := range strings.SplitSeq(c.Hosts, ",") {
		if matches, _ := path.Match(strings.TrimSpace(pattern), host); matches {
			return true
		}
	}
	return false
}
