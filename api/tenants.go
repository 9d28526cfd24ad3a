package api

import (
	"net/url"

	"github.com/go-chi/chi/v5"

	"qpacer/control/intent"
	"qpacer/policy"
	"qpacer/wire"
)

// A tenant's policies are named TENANT:NAME. These readers put that prefix on the names that a tenant
// gives, and keep it to what is its own.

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

// policyFilter reads the parameter policy, by which QPs and their usage are filtered. For a tenant, a name
// means its own policy if it has one so named. Otherwise it means an operator's, as those can limit its QPs too.
func (c *call) policyFilter() string {
	name := c.String("policy")
	err := policy.CheckName(name)
	if err != nil && name != "" {
		c.Refuse("policy", "%v", err)
	}

	own := policy.Qualify(c.caller.Tenant, name)
	exists := c.snapshot.Policy(own) != nil
	if exists && c.sees(own) {
		return own
	}
	return name
}

// replace reads the flag that lets a write replace the policies that hosts have from another database.
// A tenant may not set it, as that would lift other people's limits.
func (c *call) replace() bool {
	replace := c.Bool("replace")
	if replace && c.caller.Tenant != "" {
		c.forbidden = wire.Forbidden.Fieldf("replace", "a tenant cannot replace what hosts hold: leave it out, or ask an operator")
	}
	return replace
}
