package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/chaos/history"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// The crowd is a cluster's many tenants. Each has a fleet budget with no device selector, so every host holds
// all the budgets, and has QPs in few of them.
const (
	// crowdOwner owns the budgets, and begins their names.
	crowdOwner = "crowd"
	// crowdSize leaves a hundred budgets while all that can be deleted are.
	crowdSize      = 120
	crowdDeletable = 20
	// One tenant in residentOdds is a resident: it always has a busy QP, which takes all that the budget does not keep for others.
	residentOdds = 7

	// crowdRate is high enough for a host's reserve to be above bnxt_re's minimum, which the checks would excuse.
	crowdRate = 30 * rdma.Gbps

	crowdWriteInterval = 100 * time.Millisecond
	crowdReadInterval  = time.Second
	// crowdRequests is how many requests in a row are about one budget. A later one can then name the revision that an earlier one saw.
	crowdRequests = 3
)

var crowd, residents = newCrowd()

func newCrowd() (all, residents []tenant) {
	for i := range crowdSize {
		t := tenant{name: fmt.Sprintf("%s-%03d", crowdOwner, i), scope: policy.ScopeFleet, lowest: crowdRate, deletable: i < crowdDeletable}
		all = append(all, t)
		if i%residentOdds == 0 {
			residents = append(residents, t)
		}
	}
	return all, residents
}

func inCrowd(name string) bool { return strings.HasPrefix(name, crowdOwner+"-") }

// residentsOf deals the residents out among the hosts' devices.
func residentsOf(host int, c card) (here []tenant) {
	for i, t := range residents {
		homeHost, homeDevice := deviceAt(i % (hostCount * len(cards)))
		if homeHost == hostName(host) && homeDevice == c.name {
			here = append(here, t)
		}
	}
	return here
}

// seedCrowd applies the budgets, and records that as one write of each. It returns once every host has confirmed them all.
func (r *run) seedCrowd(ctx context.Context) error {
	first := history.Content{Tag: "first", Kbps: crowdRate}
	set := wire.Apply{Owner: crowdOwner}
	for _, t := range crowd {
		set.Policies = append(set.Policies, t.policy(first))
	}
	from := r.now()
	applied, err := r.clients[0].Apply(ctx, set, client.Options{})
	if err != nil {
		return err
	}
	span := r.since(from)
	for _, p := range applied.Policies {
		put := history.Op{Span: span, Policy: p.Name, Method: http.MethodPut, Sent: r.era.content(first), Outcome: history.OK, Got: r.era.version(p)}
		r.Ops = append(r.Ops, put)
	}

	return await.Poll(ctx, pollInterval, func() error {
		reads, err := r.readCrowd(ctx, r.clients[0])
		if i := slices.IndexFunc(reads, func(read history.Op) bool { return !read.Enforced }); i >= 0 {
			return fmt.Errorf("not enforced: %s", reads[i])
		}
		return err
	})
}

// readCrowd lists the crowd's budgets, and records that as one read of each.
func (r *run) readCrowd(ctx context.Context, c *client.Client) ([]history.Op, error) {
	r.era.RLock()
	defer r.era.RUnlock()
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	from := r.now()
	listed, err := listPolicies(ctx, c, crowdOwner)
	if err != nil {
		return nil, err
	}
	span := r.since(from)

	var reads []history.Op
	for _, t := range crowd {
		read := history.Op{Span: span, Policy: t.name, Method: http.MethodGet, Outcome: history.NotFound}
		if i := slices.IndexFunc(listed, func(p wire.Policy) bool { return p.Name == t.name }); i >= 0 {
			read.Outcome = history.OK
			read.Got = r.era.version(listed[i])
			read.Enforced = promises(listed[i])
		}
		reads = append(reads, read)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.Ops = append(r.Ops, reads...)
	return reads, nil
}

// listPolicies returns all of an owner's policies, or with "" everyone's.
func listPolicies(ctx context.Context, c *client.Client, owner string) ([]wire.Policy, error) {
	return client.Collect(func(page client.Page) (wire.List[wire.Policy], error) { return c.Policies(ctx, owner, page) })
}

// changeCrowd makes a few requests about one of the crowd's budgets. Half the time that is a resident's, whose sum is always checked.
func (w *writer) changeCrowd(ctx context.Context) error {
	t := pick(w.random, pick(w.random, crowd, residents)...)
	for range crowdRequests {
		if err := w.requestAbout(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// watchCrowd reads all the crowd's budgets on either replica, and then looks at the devices.
func (w *writer) watchCrowd(ctx context.Context) error {
	_, _ = w.readCrowd(ctx, pick(w.random, w.clients[:]...)) // the server may be down
	return w.watch(ctx)
}
