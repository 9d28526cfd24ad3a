package api

import (
	"cmp"
	"net/url"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/httprate"

	"qpacer/control/intent"
	"qpacer/policy"
	"qpacer/wire"
)

// maxTenantWrites is how many writes one tenant may send a replica in a minute. Each sends hosts a new
// set of policies, and until they confirm that, the operators' policies on them are converging too.
const maxTenantWrites = 120

func newTenantLimiter() *httprate.RateLimiter {
	return httprate.NewRateLimiter(maxTenantWrites, time.Minute, httprate.WithResponseHeaders(httprate.ResponseHeaders{RetryAfter: "Retry-After"}))
}

func (s *server) paceTenant(c *call, w intent.Write) error {
	if w.Tenant != "" && !w.DryRun && s.tenantWrites.OnLimit(c.w, c.r, w.Tenant) {
		return wire.RateLimited.Errorf("a tenant may write %d times a minute: try again shortly, and send several policies in one apply", maxTenantWrites)
	}
	return nil
}

// Err returns the first fault in the request, or else what its caller may not ask for.
func (c *call) Err() error { return cmp.Or(c.Query.Err(), c.forbidden) }

// policyName reads a policy's name from the path.
func (c *call) policyName() string {
	name := chi.URLParam(c.r, "name")
	if c.r.URL.RawPath != "" { // the router then leaves an encoded colon as it is
		name, _ = url.PathUnescape(name)
	}
	return c.ownPolicy("name", name)
}

// ownPolicy checks a policy's name and returns it in full. A tenant can name only its own.
func (c *call) ownPolicy(param, name string) string {
	name = policy.Qualify(c.caller.Tenant, name)
	if err := policy.CheckName(name); err != nil {
		c.Refuse(param, "%v", err)
	}
	if !c.sees(name) {
		c.forbidden = intent.ForeignPolicy(c.caller.Tenant, name)
	}
	return name
}

// sees reports whether the caller may read the named policy.
func (c *call) sees(name string) bool {
	return c.caller.Tenant == "" || policy.TenantOf(name) == c.caller.Tenant
}

// policyFilter reads a filter of QPs or their usage, or "". A tenant may name an operator's policy, which
// can hold its QPs, unless it has one of that name itself.
func (c *call) policyFilter() string {
	name := c.String("policy")
	if err := policy.CheckName(name); err != nil && name != "" {
		c.Refuse("policy", "%v", err)
	}
	if own := policy.Qualify(c.caller.Tenant, name); c.snapshot.Policy(own) != nil && c.sees(own) {
		return own
	}
	return name
}

// replace reads the leave to replace another database's policies, which are not a tenant's to lift.
func (c *call) replace() bool {
	replace := c.Bool("replace")
	if replace && c.caller.Tenant != "" {
		c.forbidden = wire.Forbidden.Fieldf("replace", "a tenant cannot replace what hosts hold: leave it out, or ask an operator")
	}
	return replace
}
