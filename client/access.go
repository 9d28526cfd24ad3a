package client

import (
	"context"
	"net/http"

	"qpacer/wire"
)

// WhoAmI returns the name and role of the client's token.
func (c *Client) WhoAmI(ctx context.Context) (wire.Identity, error) {
	return do[wire.Identity](ctx, c, get(Page{}, nil, "whoami"))
}

// Tokens lists the stored tokens by name.
func (c *Client) Tokens(ctx context.Context, page Page) (wire.List[wire.Token], error) {
	return do[wire.List[wire.Token]](ctx, c, get(page, nil, "tokens"))
}

// CreateToken makes a token. Only this answer has its secret.
func (c *Client) CreateToken(ctx context.Context, identity wire.Identity) (wire.Token, error) {
	return do[wire.Token](ctx, c, write(http.MethodPost, identity, Options{}, "tokens"))
}

// DeleteToken revokes a token.
func (c *Client) DeleteToken(ctx context.Context, name string) error {
	return c.delete(ctx, "tokens", name)
}

// Audit lists changes, newest first.
func (c *Client) Audit(ctx context.Context, page Page) (wire.List[wire.AuditRecord], error) {
	return do[wire.List[wire.AuditRecord]](ctx, c, get(page, nil, "audit"))
}

// AuditFilter picks audit records. The zero AuditFilter picks all.
type AuditFilter struct {
	Period
	// Resource, such as "policies/train" or "hosts", picks that path and those under it.
	Resource string
}

// SearchAudit is Audit with a filter.
func (c *Client) SearchAudit(ctx context.Context, filter AuditFilter, page Page) (wire.List[wire.AuditRecord], error) {
	query := filter.addTo(params{"resource": filter.Resource})
	return do[wire.List[wire.AuditRecord]](ctx, c, get(page, query, "audit"))
}
