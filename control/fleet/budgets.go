package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/rdma"
	"qpacer/wire"
)

// traffic adds up what some QPs send.
type traffic struct {
	qps, measured int
	sent          rdma.Kbps
	// stale counts the QPs of hosts that are not heard from. A drained host's QPs are in stale, and not in qps.
	stale int
}

func (t *traffic) add(h *Host, uses ...budget.Use) {
	for _, use := range uses {
		if !h.Drained() {
			t.qps += int(use.QPs)
		}
		if h.Listening() {
			t.measured += int(use.QPs - use.Unmeasured)
			t.sent = min(t.sent+use.Sent, rdma.MaxRate)
		} else {
			t.stale += int(use.QPs)
		}
	}
}

// used is nil, for unknown, if there are QPs and none of them is measured.
func (t *traffic) used() *rdma.Kbps {
	if t.qps+t.stale > 0 && t.measured == 0 {
		return nil
	}
	return &t.sent
}

// poolSums adds up the stakes of all hosts in one pool.
type poolSums struct {
	qps              int
	charged, mayHold rdma.Kbps
}

// plus adds the stakes of so many like hosts. Only a stake with no QPs is ever that of several.
func (p poolSums) plus(st *stake, hosts int) poolSums {
	return poolSums{
		qps:     p.qps + st.qps,
		charged: min(p.charged+st.charged*rdma.Kbps(hosts), rdma.MaxRate),
		mayHold: min(p.mayHold+st.mayHold*rdma.Kbps(hosts), 2*rdma.MaxRate),
	}
}

// budgetStatus sums up all hosts' stakes in a budget. The overcommit is nil if some host's limits are not known.
func (s *Snapshot) budgetStatus(terms *budget.Terms, hosts []standIn) *wire.BudgetStatus {
	status := &wire.BudgetStatus{FrozenByHosts: s.frozenBy(terms, hosts)}
	pools := map[poolID]poolSums{}
	// A fleet budget without per has its one pool even while no QP is in it.
	hasOnePool := terms.Fleet && terms.Per == ""
	if hasOnePool {
		pools[poolID{Pool: budget.Pool{Budget: terms.Name}}] = poolSums{}
	}

	var sent traffic
	allBounded := true
	resolver := s.lazyResolver()
	for _, h := range hosts {
		stakes, bounded := s.stakesOf(h.Host, terms, resolver)
		allBounded = allBounded && bounded
		for _, st := range stakes {
			sent.add(h.Host, st.uses...)
			if !h.Drained() {
				pools[st.poolID()] = pools[st.poolID()].plus(&st, h.hosts)
			}
			if !h.Listening() {
				status.StaleKbps = min(status.StaleKbps+st.inForce, rdma.MaxRate)
			} else if h.bidsUnder(terms) {
				status.UnmeasuredQPs += st.unmeasuredQPs()
			}
		}
	}
	status.UsedKbps = sent.used()
	status.StaleQPs = sent.stale

	var overcommit rdma.Kbps
	for _, sum := range pools {
		excess := sum.mayHold - min(sum.mayHold, terms.Rate)
		overcommit = min(overcommit+excess, rdma.MaxRate)
		if sum.qps > 0 || hasOnePool {
			status.Pools++
			status.BudgetKbps = min(status.BudgetKbps+terms.Rate, rdma.MaxRate)
			status.GrantedKbps = min(status.GrantedKbps+sum.charged, rdma.MaxRate)
		}
	}
	if allBounded {
		status.OvercommitKbps = &overcommit
	}
	return status
}

// FrozenBy counts the hosts that have been away since a restore, and keep a budget's grants from rising.
func (s *Snapshot) FrozenBy(terms *budget.Terms) int {
	return s.frozenBy(terms, s.everyHost())
}

func (s *Snapshot) frozenBy(terms *budget.Terms, hosts []standIn) (count int) {
	if !terms.Fleet {
		return 0
	}
	for _, h := range hosts {
		isMissed := h.presence() == budget.Away && h.enforces(terms.Name)
		if isMissed && s.recovery(h.Host) == budget.Awaited {
			count += h.hosts
		}
	}
	return count
}

func comparePools(a, b wire.Pool) int {
	return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Share, b.Share))
}

// PoolKey returns a text by which a budget's pools sort, for paging through them.
func PoolKey(p wire.Pool) string {
	return strings.Join([]string{p.Host, p.Device, p.Pool, p.Share}, " ")
}

// poolRow gathers one item of Pools.
type poolRow struct {
	traffic
	granted rdma.Kbps
}

// Pools returns how a budget is divided among the pools and sharers that have QPs, in the order of PoolKey.
func (s *Snapshot) Pools(p *rules.Policy) []wire.Pool { return s.pools(p, s.everyHost()) }

// pools counts each of the hosts once, since one that stands in for others has no QP in the budget.
func (s *Snapshot) pools(p *rules.Policy, hosts []standIn) []wire.Pool {
	if p.Terms == nil {
		return []wire.Pool{}
	}

	rows := map[wire.Pool]*poolRow{}
	resolver := s.lazyResolver()
	for _, h := range hosts {
		stakes, _ := s.stakesOf(h.Host, p.Terms, resolver)
		for _, st := range stakes {
			for _, use := range st.uses {
				key := wire.Pool{Host: st.poolID().host, Device: st.pool.Device, Pool: st.pool.Value, Share: use.Sharer}
				if rows[key] == nil {
					rows[key] = &poolRow{}
				}
				rows[key].add(h.Host, use)
				rows[key].granted = min(rows[key].granted+st.grantedTo(use), rdma.MaxRate)
			}
		}
	}

	maps.DeleteFunc(rows, func(_ wire.Pool, r *poolRow) bool { return r.qps == 0 }) // only drained hosts have QPs there
	pools := make([]wire.Pool, 0, len(rows))
	for _, pool := range slices.SortedFunc(maps.Keys(rows), comparePools) {
		r := rows[pool]
		pool.QPs = r.qps
		pool.GrantedKbps = r.granted
		pool.UsedKbps = r.used()
		pool.StaleQPs = r.stale
		pools = append(pools, pool)
	}
	return pools
}

// HostGrants returns each host's part of a budget, over all its pools.
func (s *Snapshot) HostGrants(p *rules.Policy) (grants []wire.HostGrant) {
	if p.Terms == nil {
		return nil
	}

	resolver := s.lazyResolver()
	for _, h := range s.Hosts {
		stakes, _ := s.stakesOf(h, p.Terms, resolver)
		if len(stakes) == 0 && !h.Desires(p.Name) {
			continue
		}
		grant := wire.HostGrant{Host: h.Name, Connected: h.Connected(), Maintenance: h.Maintenance}
		var sent traffic
		for _, st := range stakes {
			sent.add(h, st.uses...)
			granted, charged := st.grantAndCharge(p)
			grant.QPs += st.qps
			grant.GrantedKbps += granted
			grant.ChargedKbps += charged
			grant.InForceKbps = min(grant.InForceKbps+st.inForce, rdma.MaxRate)
		}
		if h.Listening() { // what a host that is away sends is not known
			grant.UsedKbps = sent.used()
		}
		grants = append(grants, grant)
	}
	return grants
}
