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

// stake is what one host has in one pool. Statuses, pools and grants are all sums of stakes.
type stake struct {
	host *Host
	pool budget.Pool
	uses []budget.Use
	// account is nil in a device's pool, and where nothing has been granted.
	account *budget.Account
	// inForce is the sum of its limits, as last reported.
	inForce rdma.Kbps
	// charged is what it takes from the pool, and mayHold the most that its limits may add up to.
	charged, mayHold rdma.Kbps
	qps              int
}

// stakes returns a host's stakes in a budget, and whether they bound all that its QPs may send.
func (s *Snapshot) stakes(h *Host, terms *budget.Terms, resolver func() *rules.Resolver) (stakes []stake, bounded bool) {
	grantRecord := s.GrantRecord(h.Name)
	accounts := grantRecord.Of(terms.Name)
	if !terms.Fleet {
		accounts = nil
	}
	var uses []budget.Use
	switch bounded = true; {
	case !h.enforces(terms.Name):
	case h.bid.Shapes[terms.Name] == terms.Shape && (h.Listening() || h.Current()):
		for _, use := range h.bid.Credible(terms, h.hasDevice) {
			uses = append(uses, use)
		}
	default:
		uses, bounded = budget.UsesOf(terms, h.members(resolver(), h.Devices))
		// A host that has never held the budget may have QPs by now that nothing limits.
		bounded = bounded && (len(uses)+len(accounts) > 0 || h.bid.Shapes[terms.Name] != 0 || h.Listening())
	}
	for len(uses)+len(accounts) > 0 {
		st := stake{host: h}
		if len(uses) == 0 || len(accounts) > 0 && accounts[0].Pool.Compare(uses[0].Pool) <= 0 {
			st.pool = accounts[0].Pool
			st.account = &accounts[0]
			accounts = accounts[1:]
		} else {
			st.pool = uses[0].Pool
		}
		n := 0
		for ; n < len(uses) && uses[n].Pool == st.pool; n++ {
			st.qps = st.qps + int(uses[n].QPs)
			st.inForce = min(st.inForce+uses[n].Held+uses[n].Lifted, rdma.MaxRate)
		}
		st.uses, uses = uses[:n], uses[n:]
		st.assess(terms)
		stakes = append(stakes, st)
	}
	return stakes, h.Drained() || bounded && (grantRecord.Trusted(s.Position.DatabaseID) || !terms.Fleet || !h.enforces(terms.Name))
}

func (st *stake) assess(terms *budget.Terms) {
	h := st.host
	switch {
	case h.Drained():
	case !terms.Fleet:
		st.charged = st.inForce
		st.mayHold = st.inForce
	case st.account == nil:
		st.mayHold = st.inForce
	default:
		account := *st.account
		if h.Listening() && h.bid.Shapes[terms.Name] == terms.Shape {
			account.Charged = account.ConfirmedBy(h.bid) // the next rebalance has yet to book that
		}
		st.charged = h.presence().Charge(&account, terms.Rate)
		st.mayHold = max(account.Charged, st.inForce)
	}
}

// traffic adds up what QPs send. It is known unless there are QPs and none of them is measured.
type traffic struct {
	qps, measured int
	sent          rdma.Kbps
	// stale counts the QPs of hosts that are not heard from. Those of a drained host count nowhere else.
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

func (t *traffic) used() *rdma.Kbps {
	if t.qps+t.stale > 0 && t.measured == 0 {
		return nil
	}
	return &t.sent
}

// place names a pool across the fleet. A fleet pool has no host.
type place struct {
	host string
	budget.Pool
}

func (st *stake) place() place {
	if st.pool.Device == "" {
		return place{Pool: st.pool}
	}
	return place{st.host.Name, st.pool}
}

func (s *Snapshot) budgetStatus(terms *budget.Terms) *wire.BudgetStatus {
	type sums struct {
		qps              int
		charged, mayHold rdma.Kbps
	}
	status := &wire.BudgetStatus{OvercommitKbps: new(rdma.Kbps), FrozenByHosts: s.FrozenBy(terms)}
	pools := map[place]sums{}
	resolver := s.lazyResolver()
	if terms.Fleet && terms.Per == "" {
		pools[place{Pool: budget.Pool{Budget: terms.Name}}] = sums{}
	}
	var sent traffic
	known := true
	for _, h := range s.Hosts {
		stakes, bounded := s.stakes(h, terms, resolver)
		known = known && bounded
		for _, st := range stakes {
			sent.add(h, st.uses...)
			if !h.Listening() {
				status.StaleKbps = min(status.StaleKbps+st.inForce, rdma.MaxRate)
			}
			if h.Drained() {
				continue
			}
			sum := pools[st.place()]
			pools[st.place()] = sums{sum.qps + st.qps, min(sum.charged+st.charged, rdma.MaxRate), min(sum.mayHold+st.mayHold, 2*rdma.MaxRate)}
			for _, use := range st.uses {
				if h.Listening() && h.bid.Shapes[terms.Name] == terms.Shape {
					status.UnmeasuredQPs += int(use.Unmeasured)
				}
			}
		}
	}
	for _, sum := range pools {
		*status.OvercommitKbps = min(*status.OvercommitKbps+sum.mayHold-min(sum.mayHold, terms.Rate), rdma.MaxRate)
		if sum.qps > 0 || terms.Fleet && terms.Per == "" {
			status.Pools++
			status.BudgetKbps = min(status.BudgetKbps+terms.Rate, rdma.MaxRate)
			status.GrantedKbps = min(status.GrantedKbps+sum.charged, rdma.MaxRate)
		}
	}
	status.UsedKbps = sent.used()
	status.StaleQPs = sent.stale
	if !known {
		status.OvercommitKbps = nil
	}
	return status
}

// FrozenBy counts the hosts that have been away since a restore, and keep a budget's grants from rising.
func (s *Snapshot) FrozenBy(terms *budget.Terms) (hosts int) {
	for _, h := range s.Hosts {
		if terms.Fleet && h.presence() == budget.Away && h.enforces(terms.Name) && s.recovery(h) == budget.Awaited {
			hosts++
		}
	}
	return hosts
}

// PoolKey orders a budget's pools.
func PoolKey(p wire.Pool) string {
	return strings.Join([]string{p.Host, p.Device, p.Pool, p.Share}, " ")
}

// Pools returns how a budget is divided among the pools and sharers that have QPs, in the order of PoolKey.
func (s *Snapshot) Pools(p *rules.Policy) []wire.Pool {
	type row struct {
		traffic
		granted rdma.Kbps
	}
	if p.Terms == nil {
		return []wire.Pool{}
	}
	rows := map[wire.Pool]*row{}
	resolver := s.lazyResolver()
	for _, h := range s.Hosts {
		stakes, _ := s.stakes(h, p.Terms, resolver)
		for _, st := range stakes {
			for _, use := range st.uses {
				key := wire.Pool{Host: st.place().host, Device: st.pool.Device, Pool: st.pool.Value, Share: use.Sharer}
				if rows[key] == nil {
					rows[key] = &row{}
				}
				rows[key].add(h, use)
				rows[key].granted = min(rows[key].granted+st.grantedTo(use), rdma.MaxRate)
			}
		}
	}
	maps.DeleteFunc(rows, func(_ wire.Pool, r *row) bool { return r.qps == 0 }) // only drained hosts have QPs there
	pools := make([]wire.Pool, 0, len(rows))
	for _, pool := range slices.SortedFunc(maps.Keys(rows), func(a, b wire.Pool) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Share, b.Share))
	}) {
		r := rows[pool]
		pool.QPs = r.qps
		pool.GrantedKbps = r.granted
		pool.UsedKbps = r.used()
		pool.StaleQPs = r.stale
		pools = append(pools, pool)
	}
	return pools
}

// grantedTo divides the stake's charge among its sharers, in proportion to their limits.
func (st *stake) grantedTo(use budget.Use) rdma.Kbps {
	if st.inForce == 0 {
		return st.charged / rdma.Kbps(len(st.uses))
	}
	return rdma.Kbps(float64(st.charged) * (float64(use.Held+use.Lifted) / float64(st.inForce)))
}

// HostGrants returns each host's part of a budget, over all its pools.
func (s *Snapshot) HostGrants(p *rules.Policy) (grants []wire.HostGrant) {
	if p.Terms == nil {
		return nil
	}
	resolver := s.lazyResolver()
	for _, h := range s.Hosts {
		stakes, _ := s.stakes(h, p.Terms, resolver)
		if len(stakes) == 0 && !h.Desires(p.Name) {
			continue
		}
		grant := wire.HostGrant{Host: h.Name, Connected: h.Connected(), Maintenance: h.Maintenance}
		var sent traffic
		for _, st := range stakes {
			sent.add(h, st.uses...)
			granted := p.Kbps
			charged := p.Kbps
			if p.Terms.Fleet {
				granted = 0
				charged = st.charged
			}
			if st.account != nil && h.Listening() {
				granted = min(st.account.Kbps, charged)
			} else if st.account != nil {
				granted = charged
			}
			grant.QPs += st.qps
			grant.GrantedKbps = grant.GrantedKbps + granted
			grant.ChargedKbps = grant.ChargedKbps + charged
			grant.InForceKbps = min(grant.InForceKbps+st.inForce, rdma.MaxRate)
		}
		if h.Listening() { // one that is away may have QPs by now
			grant.UsedKbps = sent.used()
		}
		grants = append(grants, grant)
	}
	return grants
}

// settling returns the hosts of a fleet budget whose grant is about to change for a reason other than
// demand: it is more than a lowered budget allows, their QPs wait for room that can be made, or the
// database has lost it.
func (s *Snapshot) settling(p *rules.Policy) map[*Host]bool {
	if p.Terms == nil || !p.Terms.Fleet {
		return nil
	}
	type sums struct {
		charged rdma.Kbps
		// lowering are the hosts that have yet to confirm a lower grant. One that is stuck has it, and cannot fit it.
		lowering []*Host
	}
	pools := map[budget.Pool]sums{}
	settling := map[*Host]bool{}
	blocked := false
	var waiting []*Host
	for _, h := range s.Hosts {
		grantRecord := s.GrantRecord(h.Name)
		if h.Listening() && h.enforces(p.Name) && s.recovery(h) != budget.Trusted {
			settling[h] = true
		}
		accounts := grantRecord.Of(p.Name)
		for i := range accounts {
			account := accounts[i]
			sum := pools[accounts[i].Pool]
			if h.Listening() {
				account.Charged = account.ConfirmedBy(h.bid)
			}
			switch {
			case !h.Listening() || account.Charged == account.Kbps:
			case h.bid.Serial < account.Serial || !h.Current():
				sum.lowering = append(sum.lowering, h)
			case h.Tally[p.Name].AwaitingRoom < h.Tally[p.Name].Pending || account.TooSmall:
				blocked = true // it has its grant and cannot fit it, and its QPs say why
			}
			sum.charged = min(sum.charged+h.presence().Charge(&account, p.Kbps), 2*rdma.MaxRate)
			pools[account.Pool] = sum
		}
		// What a host that is away holds may never come to the others.
		blocked = blocked || h.presence() == budget.Away && (s.recovery(h) == budget.Awaited || len(accounts) > 0) && h.Tally[p.Name].Won() > 0
		if h.Listening() && h.Tally[p.Name].AwaitingRoom > 0 {
			waiting = append(waiting, h)
		}
	}
	for _, sum := range pools {
		for _, h := range sum.lowering {
			settling[h] = settling[h] || sum.charged > p.Kbps
		}
	}
	for _, h := range waiting {
		settling[h] = settling[h] || !blocked
	}
	return settling
}
