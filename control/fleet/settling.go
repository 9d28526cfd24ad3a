package fleet

import (
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// settling returns the hosts of a fleet budget whose grant is about to change for a reason other than demand.
// A status waits for those hosts. There are three such reasons: the database has lost the grant, the grant
// is more than a lowered budget allows, or the host's QPs wait for room that the other hosts can make.
func (s *Snapshot) settling(p *rules.Policy) map[*Host]bool {
	if p.Terms == nil || !p.Terms.Fleet {
		return nil
	}

	type sums struct {
		charged rdma.Kbps
		// lowering are the hosts that have yet to confirm a lower grant.
		lowering []*Host
	}

	pools := map[budget.Pool]sums{}
	settling := map[*Host]bool{}
	// waiting are the hosts whose QPs wait for room. blocked is set if that room may never come.
	var waiting []*Host
	blocked := false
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
				blocked = true // the host has its lower grant, and cannot fit its QPs into it
			}
			sum.charged = min(sum.charged+h.presence().Charge(&account, p.Kbps), 2*rdma.MaxRate)
			pools[account.Pool] = sum
		}
		// What a host that is away holds may never come to the others.
		if h.presence() == budget.Away && h.Tally[p.Name].Won() > 0 {
			mayHoldGrant := len(accounts) > 0 || s.recovery(h) == budget.Awaited
			blocked = blocked || mayHoldGrant
		}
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
