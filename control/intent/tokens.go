package intent

import (
	"context"
	"crypto/sha256"
	"path"
	"regexp"
	"slices"
	"strings"

	"qpacer/control/auth"
	"qpacer/control/fleet"
	"qpacer/internal/plumbing/field"
	"qpacer/internal/wording"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
	"qpacer/wire"
)

// MaxTokens is how many tokens can be stored.
const MaxTokens = 10_000

var hostsPattern = regexp.MustCompile(`^[A-Za-z0-9._*?\[\]^-]{1,128}$`)

func checkIdentity(id wire.Identity) error {
	if err := rdma.CheckName(id.Name); err != nil {
		return field.In("name", err)
	}
	switch {
	case !slices.Contains(wire.Roles, id.Role):
		return field.Errorf("role", "%.40q is not a role: use one of %s", id.Role, rdma.Join(wire.Roles))
	case id.Role != wire.Agent && id.Hosts != "":
		return field.Errorf("hosts", "only an agent's token is tied to hosts: leave it out")
	case id.Role != wire.Tenant && id.Tenant != "":
		return field.Errorf("tenant", "only a tenant's token is tied to a tenant: leave it out, or give the role tenant")
	case id.Role == wire.Tenant && rdma.CheckName(id.Tenant) != nil:
		return field.Errorf("tenant", `give the value of the label tenant that its QPs have, such as "vision", and not %.80q`, id.Tenant)
	case id.Role == wire.Agent:
		return checkHostPatterns(id.Hosts)
	}
	return nil
}

func checkHostPatterns(hosts string) error {
	if len(hosts) > 4096 {
		return field.Errorf("hosts", "the most is 4096 bytes")
	}
	for pattern := range strings.SplitSeq(hosts, ",") {
		pattern = strings.TrimSpace(pattern)
		if _, err := path.Match(pattern, ""); err != nil || !hostsPattern.MatchString(pattern) {
			return field.Errorf("hosts", `name the hosts that the agent may connect as, with patterns such as "gpu-*" separated by commas, or "*" for any`)
		}
	}
	return nil
}

// ShowToken returns a stored token, which has no secret to show.
func ShowToken(token record.Token) wire.Token {
	return wire.Token{Identity: token.Identity, CreatedAt: token.CreatedAt.UTC()}
}

func tokenNamed(snapshot *fleet.Snapshot, name string) *wire.Token {
	if i := slices.IndexFunc(snapshot.Tokens, func(t record.Token) bool { return t.Name == name }); i >= 0 {
		return new(ShowToken(snapshot.Tokens[i]))
	}
	return nil
}

// CreateToken stores a new token's hash, and returns its secret for the only time.
func (in *Intent) CreateToken(ctx context.Context, w Write, id wire.Identity) (token wire.Token, err error) {
	if err := checkIdentity(id); err != nil {
		return token, wire.InvalidRequest.Wrap(err)
	}
	secret := auth.NewSecret()
	hash := sha256.Sum256([]byte(secret))
	err = in.write(ctx, w, store.LockIntent, func(before *fleet.Snapshot, tx *store.Tx) error {
		if id.Name == auth.AdminActor || id.Name == auth.SystemActor || tokenNamed(before, id.Name) != nil {
			return wire.Conflict.Fieldf("name", "%q is taken: choose another", id.Name)
		}
		if len(before.Tokens) >= MaxTokens {
			return wire.InvalidRequest.Errorf("there can be %d tokens at most: revoke some, and give agents' tokens a hosts pattern", MaxTokens)
		}
		stored := record.Token{Identity: id, CreatedAt: tx.Now, SHA256: hash[:]}
		tx.PutToken(stored)
		token = ShowToken(stored)
		store.Audit(tx, "token.create", "tokens/"+id.Name, nil, &token)
		return nil
	})
	token.Token = secret
	return token, err
}

// DeleteToken revokes a token, which also closes the streams that were opened with it.
func (in *Intent) DeleteToken(ctx context.Context, w Write, name string) error {
	return in.write(ctx, w, store.LockIntent, func(before *fleet.Snapshot, tx *store.Tx) error {
		token := tokenNamed(before, name)
		if token == nil {
			return wire.NotFound.Errorf("there is no token %q: %w", name, wording.SeeAll("tokens", "those that can be revoked"))
		}
		tx.DeleteToken(name)
		store.Audit(tx, "token.delete", "tokens/"+name, token, nil)
		return nil
	})
}
