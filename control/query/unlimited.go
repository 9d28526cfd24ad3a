package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/plan"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

// The finding unlimited_traffic is for QPs that an operator's policy matches and cannot limit, and that send more than it
// allows. A job can pass a fleet budget with little on each host, so this is judged over the fleet and not report by report.

// allowedPercent of a policy's rate leaves room for error in the measurements.
const allowedPercent = 105

func exceeds(sent rdma.Kbps, p *fleet.Policy) bool { return sent > p.Kbps*allowedPercent/100 }

// escape is one device's QPs that get past a cap, or that one pool of a budget cannot limit.
type escape struct {
	Located
	pool escapedPool
	qps  int
	sent rdma.Kbps
	// loudest is the QP that sends most, in its group.
	group       *stream.QPGroup
	loudest     uint32
	loudestKbps rdma.Kbps
}

// escapedPool names one of a budget's pools as wire.Pool does. For a cap it has only the policy.
type escapedPool struct {
	policy              *fleet.Policy
	host, device, value string
}

// unlimitedTraffic returns a finding for each device of the wanted hosts that has such QPs.
func (q *Queries) unlimitedTraffic(ctx context.Context, snapshot *fleet.Snapshot, survey *fleet.Survey, wanted func(host string) bool) ([]wire.Finding, error) {
	var escapes []*escape
	for devices := range slices.Chunk(devicesWithEscapes(snapshot), TrafficChunk) {
		traffic, err := q.Traffic(ctx, devices)
		if err != nil {
			return nil, err
		}
		for i, d := range devices {
			escapes = append(escapes, escapesOn(snapshot, d, traffic[i])...)
		}
	}

	totals := poolTotals(survey, escapes, wanted)
	escapes = slices.DeleteFunc(escapes, func(e *escape) bool { return !wanted(e.Host.Name) })

	// Each device's finding tells of the escape that sends most.
	worst := map[record.DeviceKey]*escape{}
	for _, e := range escapes {
		if e.pool.policy.IsBudget() && !exceeds(totals[e.pool], e.pool.policy) {
			continue
		}
		if other := worst[e.DeviceKey]; other == nil || e.sent > other.sent {
			worst[e.DeviceKey] = e
		}
	}

	var findings []wire.Finding
	for key, since := range q.unlimitedSince.update(worst, wanted) {
		e := worst[key]
		findings = append(findings, wire.Finding{
			Code: wire.UnlimitedTraffic, Severity: wire.UnlimitedTraffic.Severity(), Since: since, Host: key.Host, Device: key.Name, Detail: e.describe(totals[e.pool]),
		})
	}
	return findings, nil
}

// escaped returns the policy of a standing whose QPs do not have its limit, or nil. A tenant's policy is the tenant's
// own affair, and QPs that are refused for some reasons do have a limit.
func escaped(snapshot *fleet.Snapshot, standing policy.Standing) *fleet.Policy {
	hasLimit := standing.Reason == policy.NotShaping || standing.Reason == policy.BudgetTooSmall || standing.Reason == policy.TooManyPools
	if !standing.Status.Refused() || hasLimit {
		return nil
	}
	p := snapshot.Policy(standing.Policy)
	if p == nil || p.Tenant != "" || p.IsExemption() {
		return nil
	}
	return p
}

func devicesWithEscapes(snapshot *fleet.Snapshot) (devices []Located) {
	hasEscape := func(group stream.QPGroup) bool {
		for standing := range group.Standings {
			if escaped(snapshot, standing) != nil {
				return true
			}
		}
		return false
	}
	for _, h := range snapshot.Hosts {
		hasRefusals := h.Has(policy.Unsupported) || h.Has(policy.Rejected)
		if !h.Vouches() || !hasRefusals {
			continue
		}
		for _, d := range h.Devices {
			if h.Live(d) && slices.ContainsFunc(d.Table.Groups, hasEscape) {
				devices = append(devices, Located{h, d})
			}
		}
	}
	return devices
}

// escapesOn returns one device's escapes, one for each cap and each pool.
func escapesOn(snapshot *fleet.Snapshot, d Located, traffic stream.Traffic) (escapes []*escape) {
	byPool := map[escapedPool]*escape{}
	for i := range d.Table.Groups {
		group := &d.Table.Groups[i]
		for standing := range group.Standings {
			p := escaped(snapshot, standing)
			if p == nil {
				continue
			}
			pool := escapedPool{policy: p, value: p.PoolOf(&d.Target, &group.Class)}
			if p.Scope == policy.ScopeDevice {
				pool.host = d.Host.Name
				pool.device = d.Name
			}
			if byPool[pool] == nil {
				byPool[pool] = &escape{Located: d, pool: pool}
				escapes = append(escapes, byPool[pool])
			}
			byPool[pool].add(group, traffic)
		}
	}
	return slices.DeleteFunc(escapes, func(e *escape) bool { return e.qps == 0 })
}

// add counts those of a group's QPs that send anything under a budget, or too much under a cap.
func (e *escape) add(group *stream.QPGroup, traffic stream.Traffic) {
	p := e.pool.policy
	for qpn := range group.QPNs.All {
		tx, _, _ := traffic.Of(qpn)
		isWithinCap := !p.IsBudget() && !exceeds(tx, p)
		if tx == 0 || isWithinCap {
			continue
		}
		e.qps++
		e.sent += tx
		if tx > e.loudestKbps {
			e.group = group
			e.loudest = qpn
			e.loudestKbps = tx
		}
	}
}

// poolTotals adds up all that the escapes' pools send, with their QPs that are limited. Only the totals of pools with an
// escape on a wanted host are complete.
func poolTotals(survey *fleet.Survey, escapes []*escape, wanted func(host string) bool) map[escapedPool]rdma.Kbps {
	totals := map[escapedPool]rdma.Kbps{}
	counted := map[*fleet.Policy]bool{}
	for _, e := range escapes {
		totals[e.pool] += e.sent
		p := e.pool.policy
		if counted[p] || !p.IsBudget() || !wanted(e.Host.Name) {
			continue
		}
		counted[p] = true
		for _, pool := range survey.Pools(p.Policy) {
			if pool.UsedKbps != nil {
				totals[escapedPool{p, pool.Host, pool.Device, pool.Pool}] += *pool.UsedKbps
			}
		}
	}
	return totals
}

func (e *escape) describe(poolTotal rdma.Kbps) string {
	p := e.pool.policy
	allowed := fmt.Sprintf("where it allows each %s", p.Rate)
	if p.IsBudget() {
		allowed = fmt.Sprintf("which takes a pool of %s to %s", p.Rate, poolTotal.Rounded())
	}
	return fmt.Sprintf("policy %q cannot limit %s here, sending %s, %s. The loudest is QP %d%s. Explain that QP to learn why, and have the job restarted under qpacer run, or end it.",
		p.Name, plan.Count(e.qps, "QP"), e.sent.Rounded(), allowed, e.loudest, describeJob(e.QP(e.group, e.loudest)))
}

// describeJob says whose a QP is, as far as that is known.
func describeJob(qp rdma.QP) string {
	var text string
	if qp.PID != 0 {
		text = fmt.Sprintf(" of %q, process %d", qp.Comm, qp.PID)
	}
	if qp.Labels != "" {
		text += fmt.Sprintf(" (%.400s)", strings.ReplaceAll(string(qp.Labels), ",", ", "))
	}
	return text
}

// firstSeen dates findings that are stored nowhere, by when this replica first saw them.
type firstSeen struct {
	mu    sync.Mutex
	times map[record.DeviceKey]time.Time
}

// update returns the time of each present device. It forgets the other devices of the hosts that were looked at.
func (f *firstSeen) update(present map[record.DeviceKey]*escape, lookedAt func(host string) bool) map[record.DeviceKey]time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	times := make(map[record.DeviceKey]time.Time, len(present))
	for key := range present {
		since, known := f.times[key]
		if !known {
			since = time.Now().UTC()
		}
		times[key] = since
	}

	maps.DeleteFunc(f.times, func(key record.DeviceKey, _ time.Time) bool { return lookedAt(key.Host) })
	maps.Copy(f.times, times)
	return times
}
