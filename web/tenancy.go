package web

import (
	"net/url"

	"qpacer/policy"
	"qpacer/wire"
)

// canSee reports whether a policy has a page and events for the user. A tenant sees only its own policies.
func (v *visit) canSee(name string) bool {
	return v.user.Role != wire.Tenant || policy.TenantOf(name) == v.user.Tenant
}

// ownQPsThere leads a tenant from a link to a host or device, which it may not see, to its own QPs there.
func ownQPsThere(v *visit) error {
	selector := v.query("device_selector")
	if host := v.r.PathValue("host"); host != "" {
		selector = deviceSelector(host, v.r.PathValue("device"))
	}
	return v.redirect("/ui/qps?" + url.Values{"device_selector": {selector}}.Encode())
}
