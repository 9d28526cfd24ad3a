package cli

import (
	"context"
	"time"

	"qpacer/cmd/terminal"
	"qpacer/policy"
	"qpacer/wire"
)

const (
	progressInterval = 200 * time.Millisecond
	progressColumns  = 24
)

// showProgress draws a bar on a terminal until stop is called. The bar has no part in the outcome,
// which is the write's own answer.
func (r *rollout) showProgress(preview wire.Applied) (stop func()) {
	if !r.stderr.IsTerminal() {
		return func() {}
	}
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer r.stderr.Status("")
		ticker := time.NewTicker(progressInterval)
		defer ticker.Stop()
		start := time.Now()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if hosts, ok := r.awaited(ctx, preview.Policies); ok {
				all := hosts.All()
				bar := terminal.Bar(uint64(hosts.Acknowledged), uint64(all), progressColumns)
				r.stderr.Status("%s %d/%d hosts confirmed, %s", terminal.Cyan.Of(bar), hosts.Acknowledged, all, span(time.Since(start)))
			} else {
				r.stderr.Status("Waiting for the hosts, %s", span(time.Since(start)))
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// awaited returns the hosts of the first changed policy that is stored and still converging.
func (r *rollout) awaited(ctx context.Context, written []wire.Policy) (policy.HostCounts, bool) {
	for _, p := range written {
		if r.unchanged(p) {
			continue
		}
		now, err := r.api.Policy(ctx, p.Name, 0)
		before := r.before[p.Name]
		notStoredYet := before != nil && before.Revision == now.Revision
		if err != nil || notStoredYet {
			break
		}
		if now.Status.State == policy.StateConverging {
			return now.Status.Hosts, true
		}
	}
	return policy.HostCounts{}, false
}
