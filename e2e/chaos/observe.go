package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/e2e/await"
	"qpacer/e2e/chaos/history"
	"qpacer/rdma"
	"qpacer/wire"
)

// watch takes a snapshot of the devices.
func (r *run) watch(ctx context.Context) error {
	r.simulatorUp.RLock()
	defer r.simulatorUp.RUnlock()
	return r.snapshot(ctx)
}

// snapshot is watch for a caller that has locked simulatorUp.
func (r *run) snapshot(ctx context.Context) error {
	r.watching.Lock()
	defer r.watching.Unlock()
	from := r.now()
	qps, err := r.simulator.QPs(ctx, "")
	if err != nil {
		return fmt.Errorf("read the devices: %w", err)
	}
	r.meterQPs(qps)

	snapshot := history.Snapshot{Span: r.since(from)}
	for _, qp := range qps {
		tenantName, _ := qp.Labels.Lookup(tenantLabel)
		if qp.State != rdma.RTS || tenantName == greedyTenant {
			continue
		}
		seen := history.QP{
			QPKey:         keyOf(qp),
			Policy:        tenantName,
			Kbps:          rdma.Kbps(qp.RateKbps),
			UnshapedBytes: qp.UnshapedBytes,
			Shared:        history.SharedShaper{ID: qp.ShaperID, Kbps: rdma.Kbps(qp.ShaperKbps)},
		}
		team, nested := qp.Labels.Lookup(teamLabel)
		switch {
		case nested:
			seen.Policy = team
			snapshot.Nested = append(snapshot.Nested, seen)
		case inCrowd(tenantName):
			snapshot.Crowd = append(snapshot.Crowd, seen)
		default:
			snapshot.QPs = append(snapshot.QPs, seen)
		}
	}
	r.Snapshots = append(r.Snapshots, snapshot)
	return nil
}

func keyOf(qp devicesim.QP) history.QPKey {
	return history.QPKey{Device: deviceKey(qp.Host, qp.Device), QPN: qp.QPN}
}

// converge looks at the system, writing nothing, until it is at rest or the time is up. Then it reads each
// policy on each replica, which puts the final state into the history.
func (r *run) converge(ctx context.Context) error {
	var failed error
	limited, cancel := context.WithTimeout(ctx, convergeTimeout)
	defer cancel()
	// Whether it converged is for the check to say.
	_ = await.Poll(limited, pollInterval, func() error {
		r.End, failed = r.look(ctx)
		if failed != nil || r.End.Check(r.Devices).Passed() {
			return failed
		}
		return errors.New("not at rest")
	})
	r.converged = r.now()
	for _, replica := range r.clients {
		r.readAll(ctx, replica, 0)
	}
	return errors.Join(failed, r.watch(ctx))
}

// readAll puts what a replica says of each policy into the history.
func (r *run) readAll(ctx context.Context, replica *client.Client, wait time.Duration) {
	for _, t := range tenants {
		r.request(ctx, replica, t, history.Op{Method: http.MethodGet}, wait)
	}
	_, _ = r.readCrowd(ctx, replica) // a read that fails says nothing
}

// look reads what the devices hold, and what each replica says of them.
func (r *run) look(ctx context.Context) (end history.End, err error) {
	if err := r.watch(ctx); err != nil {
		return end, err
	}
	last := r.Snapshots[len(r.Snapshots)-1]
	end.QPs = slices.Concat(last.QPs, last.Crowd)
	end.Nested = last.Nested
	end.Full = r.Pools[:1] // the organisation's pool

	tenantsQPs := client.Filter{QPSelector: "!" + teamLabel + "," + tenantLabel + "!=" + greedyTenant}
	for _, c := range r.clients {
		policies, policiesErr := listPolicies(ctx, c, "")
		findings, findingsErr := c.Findings(ctx, "", client.Page{})
		qps, qpsErr := c.QPs(ctx, tenantsQPs, client.Page{Limit: wire.MaxPageSize})
		replica := history.Replica{QPs: qps.Items, Findings: findings.Items}
		for _, p := range policies {
			if isNested(p.Name) {
				replica.Nested = append(replica.Nested, p)
			} else {
				replica.Policies = append(replica.Policies, p)
			}
		}
		end.Replicas = append(end.Replicas, replica)
		err = errors.Join(err, policiesErr, findingsErr, qpsErr)
	}
	return end, err
}
