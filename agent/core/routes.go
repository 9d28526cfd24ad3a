package core

import (
	"slices"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
)

// routeCache gives like QPs of a host one Route, as a division costs work for each. It goes through the devices in turn.
// A job that draws only on fleet budgets mostly has the same route on all of them.
type routeCache struct {
	device       *rules.Target
	byResolution map[*rules.Resolution]cachedRoute
	// last is that of lastFor on the present device, as neighbours are nearly always alike.
	lastFor *rules.Resolution
	last    *budget.Route
	// distinct has one route for each list of draws that canonical has seen on the present device.
	distinct []*budget.Route
}

// cachedRoute is a route, with the last device that it was found to serve.
type cachedRoute struct {
	route  *budget.Route
	device *rules.Target
}

// turnTo begins the next device.
func (c *routeCache) turnTo(device *rules.Target) {
	*c = routeCache{device: device, byResolution: c.byResolution}
}

func (c *routeCache) of(resolution *rules.Resolution) *budget.Route {
	if resolution == c.lastFor {
		return c.last
	}
	if c.byResolution == nil {
		c.byResolution = map[*rules.Resolution]cachedRoute{}
	}

	cached := c.byResolution[resolution]
	if cached.device != c.device {
		if cached.route == nil || !resolution.CanShareRoute(cached.route, c.device) {
			cached.route = resolution.Route(c.device)
		}
		cached.device = c.device
		c.byResolution[resolution] = cached
	}
	c.lastFor = resolution
	c.last = cached.route
	return c.last
}

// canonical returns the same route for all that draw on the same pools and shares, whatever their caps.
func (c *routeCache) canonical(route *budget.Route) *budget.Route {
	for _, known := range slices.Backward(c.distinct) {
		if slices.Equal(known.Draws, route.Draws) {
			return known
		}
	}
	c.distinct = append(c.distinct, route)
	return route
}
