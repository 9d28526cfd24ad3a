package api

import (
	"context"
	"time"

	"github.com/go-chi/httprate"

	"qpacer/control/intent"
	"qpacer/wire"
)

const (
	// maxFailedSignIns is how many wrong tokens one address may send in a minute before it gets 429.
	maxFailedSignIns = 30
	// maxTenantWrites is how many writes one tenant may send a replica in a minute. Each sends hosts a new
	// set of policies, and until they confirm that, the operators' policies on them are converging too.
	maxTenantWrites = 120
	// maxScrapes is how many scrapes a replica serves at once. A scrape of a large fleet holds tens of megabytes until it is read.
	maxScrapes = 2
	// maxSlotWait is how long a request waits at a busy route. It is half of Prometheus' default time-out.
	maxSlotWait = 5 * time.Second
)

// perMinute returns a limiter that allows each key so many requests in a minute, and then sets Retry-After.
func perMinute(most int) *httprate.RateLimiter {
	headers := httprate.ResponseHeaders{RetryAfter: "Retry-After"}
	return httprate.NewRateLimiter(most, time.Minute, httprate.WithResponseHeaders(headers))
}

// countTenantWrite refuses a write once its tenant has made too many. Operators' writes and dry runs are not counted.
func (s *server) countTenantWrite(c *call, w intent.Write) error {
	if w.Tenant == "" || w.DryRun {
		return nil
	}

	overLimit := s.tenantWrites.OnLimit(c.w, c.r, w.Tenant)
	if overLimit {
		return wire.RateLimited.Errorf("a tenant may write %d times a minute: try again shortly, and send several policies in one apply", maxTenantWrites)
	}
	return nil
}

// limitConcurrency lets only so many requests into a handler at once. The others wait briefly, and then get 429.
func limitConcurrency(most int, handle func(*call) error) func(*call) error {
	slots := make(chan struct{}, most)
	return func(c *call) error {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			return handle(c)
		case <-time.After(maxSlotWait):
			return wire.RateLimited.Errorf("this route serves %d requests at once, and is busy: try again", most)
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
}
