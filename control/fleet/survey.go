package fleet

import (
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/store/record"
	"qpacer/wire"
)

// Survey gives the statuses of many policies at the cost of the hosts on which each has QPs. To a policy, all other hosts differ
// only in a few ways, such as whether they are connected. So it sorts the hosts into kinds, and asks one of each kind for all.
//
// Only one goroutine may use a Survey.
type Survey struct {
	snapshot *Snapshot
	// asked counts the questions so far.
	asked int
	// mentions has, for each policy, the hosts that have a QP, a limit or an account under it. It is nil until the hosts are sorted.
	mentions map[string][]*Host
	kinds    [][]*Host
	kindOf   map[*Host]int
}

// standIn is a host that answers for so many hosts, itself included.
type standIn struct {
	*Host
	hosts int
}

// Survey returns a survey of the snapshot.
func (s *Snapshot) Survey() *Survey { return &Survey{snapshot: s} }

// Status is Snapshot.Status.
func (v *Survey) Status(p *rules.Policy) *wire.PolicyStatus {
	return v.snapshot.status(p, v.hostsFor(p.Name))
}

// Pools is Snapshot.Pools.
func (v *Survey) Pools(p *rules.Policy) []wire.Pool { return v.snapshot.pools(p, v.hostsFor(p.Name)) }

// everyHost has each host answer for itself.
func (s *Snapshot) everyHost() []standIn {
	hosts := make([]standIn, len(s.Hosts))
	for i, h := range s.Hosts {
		hosts[i] = standIn{h, 1}
	}
	return hosts
}

// fewQuestions is about how many cost as much, when every host is asked, as sorting the hosts does.
const fewQuestions = 4

// hostsFor returns hosts that together answer for all, as far as the named policy goes.
func (v *Survey) hostsFor(name string) []standIn {
	v.asked++
	if v.asked <= fewQuestions {
		return v.snapshot.everyHost()
	}
	if v.mentions == nil {
		v.sortHosts()
	}

	var hosts []standIn
	mentioned := make(map[*Host]bool, len(v.mentions[name]))
	mentionedOfKind := make([]int, len(v.kinds))
	for _, h := range v.mentions[name] {
		hosts = append(hosts, standIn{h, 1})
		mentioned[h] = true
		mentionedOfKind[v.kindOf[h]]++
	}
	for i, kind := range v.kinds {
		for _, h := range kind {
			if !mentioned[h] {
				hosts = append(hosts, standIn{h, len(kind) - mentionedOfKind[i]})
				break
			}
		}
	}
	return hosts
}

func (v *Survey) sortHosts() {
	s := v.snapshot
	v.mentions = make(map[string][]*Host, len(s.Policies))
	v.kindOf = make(map[*Host]int, len(s.Hosts))
	indexes := map[hostKind]int{}
	resolver := s.lazyResolver()
	missed := missedBudgets{}
	for _, h := range s.Hosts {
		v.noteMentions(h, missed, resolver)

		kind := s.kindOf(h)
		i, known := indexes[kind]
		if !known {
			i = len(v.kinds)
			indexes[kind] = i
			v.kinds = append(v.kinds, nil)
		}
		v.kinds[i] = append(v.kinds[i], h)
		v.kindOf[h] = i
	}
}

func (v *Survey) noteMentions(h *Host, missed missedBudgets, resolver func() *rules.Resolver) {
	mention := func(name string) {
		hosts := v.mentions[name]
		if len(hosts) == 0 || hosts[len(hosts)-1] != h {
			v.mentions[name] = append(hosts, h)
		}
	}
	for name := range h.Tally {
		mention(name)
	}
	for name := range h.lingering {
		mention(name)
	}
	for i := range h.bid.Uses {
		mention(h.bid.Uses[i].Pool.Budget)
	}
	accounts := v.snapshot.GrantRecord(h.Name).Accounts
	for i := range accounts {
		mention(accounts[i].Pool.Budget)
	}

	bidSpeaksForAll := h.holdsAllBudgets() && h.bidIsFresh()
	if len(h.budgets) == 0 || bidSpeaksForAll || !missed.mayMatch(h) {
		return
	}
	for _, m := range h.members(resolver) {
		for _, draw := range m.Route.Draws {
			mention(draw.Terms.Name)
		}
	}
}

// hostKind is all that a status asks of a host that has nothing under the policy. A status that comes to ask more must add it
// here, which TestASurveyGivesWhatEveryHostWould checks.
type hostKind struct {
	// alone is the host itself, if it is like no other.
	alone        *Host
	policies     *PolicySet
	held, shapes *stream.List
	inBudgets    bool

	connected, drained, vouches, withheld, excused, unplaced, restored, hasAgent bool

	current, reported, oversized bool
	// confirmation is set only for a host that is not current. Its Placement is "" unless that is the present one.
	confirmation record.Confirmation

	recovery     budget.Recovery
	trusted      bool
	reserveSplit int
}

func (s *Snapshot) kindOf(h *Host) hostKind {
	grantRecord := s.GrantRecord(h.Name)
	kind := hostKind{
		policies: h.PolicySet, held: h.MayHold, shapes: h.Shapes, inBudgets: len(h.budgets) > 0,
		connected: h.Connected(), drained: h.Drained(), vouches: h.Vouches(), withheld: h.Withheld(),
		excused: h.excused, unplaced: h.unplaced, restored: h.Restored, hasAgent: h.HasAgent(),
		current: h.Current(), reported: h.Digest != nil, oversized: h.Oversized != "",
		recovery: s.recovery(h), trusted: grantRecord.Trusted(s.Position.DatabaseID), reserveSplit: grantRecord.ReserveSplit,
	}
	if !h.Current() {
		kind.confirmation = h.Confirmation
		kind.confirmation.Placement = ""
		if h.Confirmation.Placement == h.placement {
			kind.confirmation.Placement = "present"
		}
	}

	inSomeBudgetsOnly := kind.inBudgets && len(h.budgets) < len(h.allBudgets)
	hasOwnShapes := h.Shapes == nil && len(h.bid.Shapes) > 0
	if inSomeBudgetsOnly || hasOwnShapes || h.unreadableBid != "" {
		kind.alone = h
	}
	return kind
}
