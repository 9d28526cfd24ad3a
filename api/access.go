package api

import (
	"net/http"
	"strconv"
	"strings"

	"qpacer/control/intent"
	"qpacer/internal/plumbing/httpx"
	"qpacer/store"
	"qpacer/wire"
)

// whoami names the caller.
//
//	@Summary		Who am I?
//	@Description	The name and role of the token that the request carries.
//	@Tags			access
//	@Security		BearerAuth
//	@Success		200	{object}	wire.Identity
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/whoami [get]
func (s *server) whoami(c *call) error { return ok(c, c.caller.Identity, c.Err()) }

// listTokens pages through the stored tokens.
//
//	@Summary		List tokens
//	@Description	By name, without their secrets. A server's own admin token is not stored, and not listed.
//	@Tags			access
//	@Security		BearerAuth
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.Token]
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/tokens [get]
func (s *server) listTokens(c *call) error {
	page := c.Page("tokens")
	if err := c.Err(); err != nil {
		return err
	}

	tokens := make([]wire.Token, len(c.snapshot.Tokens))
	for i, token := range c.snapshot.Tokens {
		tokens[i] = intent.ShowToken(token)
	}
	list := pageOf(page, tokens, func(t wire.Token) string { return t.Name })
	return ok(c, list, nil)
}

// createToken makes a token.
//
//	@Summary		Create a token
//	@Description	The answer is the only place where its secret is shown. A viewer reads all but tokens and the audit log, and makes dry runs, an operator
//	@Description	also writes, an admin does everything, and an agent only opens the stream of the hosts that its pattern names.
//	@Description	A tenant reads its own QPs and their history, and writes its own policies, which can only lower their limits.
//	@Tags			access
//	@Security		BearerAuth
//	@Param			identity	body		wire.Identity	true	"Whom it is for"
//	@x-example		{"name": "grafana", "role": "viewer"}
//	@Success		201			{object}	wire.Token
//	@Failure		400,401,403,409,413,429,503	{object}	wire.Problem
//	@Router			/v1/tokens [post]
func (s *server) createToken(c *call) error {
	identity, err := decode[wire.Identity](c)
	if err != nil {
		return err
	}
	token, err := s.intent.CreateToken(c.ctx, c.realWrite(), identity)
	if err != nil {
		return err
	}
	return httpx.JSON(c.w, http.StatusCreated, token)
}

// deleteToken revokes a token.
//
//	@Summary		Revoke a token
//	@Description	It stops working on every replica at once, and the streams that were opened with it are closed.
//	@Description	The example revokes the token that the POST example creates.
//	@Tags			access
//	@Security		BearerAuth
//	@Param			name	path	string	true	"The token's name"	example(grafana)
//	@Success		204
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/tokens/{name} [delete]
func (s *server) deleteToken(c *call) error {
	name := c.name("name")
	if err := c.Err(); err != nil {
		return err
	}
	err := s.intent.DeleteToken(c.ctx, c.realWrite(), name)
	return noContent(c, err)
}

// listAudit pages through the changes.
//
//	@Summary		List changes
//	@Description	Newest first: who changed what and when, with the content before and after. Each record is stored with its change, in one transaction.
//	@Tags			access
//	@Security		BearerAuth
//	@Param			from	query		string	false	"Only from this time on, in RFC 3339"
//	@Param			to		query		string	false	"Only up to this time"
//	@Param			resource	query	string	false	"Only this path under /v1 and those under it, such as policies/train or hosts"
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.AuditRecord]
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/audit [get]
func (s *server) listAudit(c *call) error {
	page := c.Page("audit")
	below := c.numberAfter(page)
	span := c.openSpan()
	resource := strings.TrimPrefix(c.String("resource"), "/v1/")
	if err := c.Err(); err != nil {
		return err
	}

	filter := store.AuditFilter{Span: span, Resource: strings.Trim(resource, "/")}
	records, err := s.store.AuditRecords(c.ctx, filter, below, page.Limit)
	return ok(c, storedPage(page, records, auditCursor), err)
}

// auditCursor is the key by which audit records are paged.
func auditCursor(entry wire.AuditRecord) string { return strconv.FormatInt(entry.ID, 10) }
