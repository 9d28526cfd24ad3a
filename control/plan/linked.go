package plan

import (
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
)

// A share depends on all the QPs in its budgets, and theirs on the QPs in their other budgets, and so on. Nothing
// else bears on it, so a forecast needs only the budgets that are linked in that way to those of the touched hosts.

// linked is some budgets, together with every budget that can move a share of theirs.
type linked struct {
	budgets map[string]bool
	// hosts have QPs in those budgets, and are in order.
	hosts []*fleet.Host
}

// link is some budgets that bear on each other, and the hosts on which they do.
type link struct {
	budgets  []string
	hosts    []*fleet.Host
	followed bool
}

// links are all that a fleet has. QPs that resolve alike make one link, of the budgets that match them. All the QPs
// of a host that take entries of a rate table make another, since their shares may be merged to fit.
type links struct {
	byBudget     map[string][]*link
	byResolution map[*rules.Resolution]*link
	// starts are the links of the touched hosts.
	starts []*link
}

// linkedTo finds the budgets that are linked to those of the touched hosts, as this side resolves the fleet's hosts.
func (s *side) linkedTo(touched map[*fleet.Host]bool, hosts []*fleet.Host) linked {
	if len(touched) == 0 {
		return linked{}
	}
	all := links{byBudget: map[string][]*link{}, byResolution: map[*rules.Resolution]*link{}}
	for _, h := range hosts {
		var last *rules.DeviceResolver
		for _, d := range s.viewAll(h.Devices) {
			if resolver := s.resolverFor(d); resolver != last {
				all.addHost(h, resolver, touched[h])
				last = resolver
			}
		}
	}
	return all.follow(hosts)
}

// addHost takes in the QPs that a host may have on its devices of one kind.
func (l *links) addHost(h *fleet.Host, resolver *rules.DeviceResolver, touched bool) {
	var inRateTable []string
	for _, class := range h.Classes {
		r := resolver.Resolve(class)
		if len(r.Budgets) == 0 {
			continue
		}
		if l.byResolution[r] == nil {
			l.byResolution[r] = l.add(budgetNames(r))
		}
		found := l.byResolution[r]
		found.hosts = append(found.hosts, h)
		if touched {
			l.starts = append(l.starts, found)
		}
		if r.Traits.Slots == rules.TableEntries {
			inRateTable = append(inRateTable, found.budgets[0])
		}
	}
	if len(inRateTable) > 1 {
		l.add(inRateTable)
	}
}

func budgetNames(r *rules.Resolution) (names []string) {
	for i := range r.Budgets {
		names = append(names, r.Budgets[i].Policy.Name)
	}
	return names
}

func (l *links) add(budgets []string) *link {
	added := &link{budgets: budgets}
	for _, name := range budgets {
		l.byBudget[name] = append(l.byBudget[name], added)
	}
	return added
}

// follow goes from the starts along all links, and picks the hosts that it comes to from a list.
func (l *links) follow(hosts []*fleet.Host) linked {
	budgets := map[string]bool{}
	met := map[*fleet.Host]bool{}
	for ahead := l.starts; len(ahead) > 0; ahead = ahead[1:] {
		next := ahead[0]
		if next.followed {
			continue
		}
		next.followed = true
		for _, h := range next.hosts {
			met[h] = true
		}
		for _, name := range next.budgets {
			if !budgets[name] {
				budgets[name] = true
				ahead = append(ahead, l.byBudget[name]...)
			}
		}
	}
	return linked{budgets: budgets, hosts: slices.DeleteFunc(slices.Clone(hosts), func(h *fleet.Host) bool { return !met[h] })}
}
