package fleet

import (
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// settling returns the hosts of a fleet budget whose grant is about to change for a reason other than demand.
// A status waits for those hosts. There are three such reasons: the database has lost the grant, the grant
// is more than a lowered budget allows, or the host's QPs wait for room that the other hosts can make.
func (s *Snapshot) settling(p *rules.Policy, hosts []standIn) map[*Host]bool {
	if p.Terms == nil || !p.Terms.Fleet {
		return nil
	}

	settling := map[*Host]bool{}
	charges := chargeSurvey{policy: p, pools: map[budget.Pool]poolCharges{}}
	var awaitingRoom []*Host
	for _, h := range hosts {
		if h.Listening() && h.enforces(p.Name) && s.recovery(h.Host) != budget.Trusted {
			settling[h.Host] = true
		}
		if h.Listening() && h.Tally[p.Name].AwaitingRoom > 0 {
			awaitingRoom = append(awaitingRoom, h.Host)
		}

		accounts := s.GrantRecord(h.Name).AccountsIn(p.Terms)
		for _, account := range accounts {
			charges.add(h, account)
		}
		// What a host that is away holds may never come to the others.
		if h.presence() == budget.Away && h.Tally[p.Name].Won() > 0 {
			mayHoldGrant := len(accounts) > 0 || s.recovery(h.Host) == budget.Awaited
			charges.stuck = charges.stuck || mayHoldGrant
		}
	}

	for _, pool := range charges.pools {
		if pool.charged > p.Kbps {
			for _, h := range pool.lowering {
				settling[h] = true
			}
		}
	}

	if !charges.stuck {
		for _, h := range awaitingRoom {
			settling[h] = true
		}
	}
	return settling
}

// chargeSurvey gathers the charges of one fleet budget, and whether they can be expected to fall.
type chargeSurvey struct {
	policy *rules.Policy
	pools  map[budget.Pool]poolCharges
	// stuck is set if some charge may never fall, so that QPs may wait for room for ever.
	stuck bool
}

// poolCharges is the sum of the charges in one pool, and the hosts there that have yet to confirm a lower grant.
type poolCharges struct {
	charged  rdma.Kbps
	lowering []*Host
}

func (c *chargeSurvey) add(h standIn, account budget.Account) {
	pool := c.pools[account.Pool]
	if h.Listening() {
		account.Charged = account.ConfirmedBy(h.bid)
	}

	if h.Listening() && account.Charged != account.Kbps {
		hasItsGrant := h.bid.Serial >= account.Serial && h.Current()
		counts := h.Tally[c.policy.Name]
		cannotFit := counts.AwaitingRoom < counts.Pending || account.TooSmall
		if !hasItsGrant {
			pool.lowering = append(pool.lowering, h.Host)
		} else if cannotFit {
			c.stuck = true
		}
	}

	charge := h.presence().Charge(&account, c.policy.Kbps)
	pool.charged = min(pool.charged+charge*rdma.Kbps(h.hosts), 2*rdma.MaxRate)
	c.pools[account.Pool] = pool
}
