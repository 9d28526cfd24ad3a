package fleet

import (
	"iter"
	"slices"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// Shapers are Count like shapers of one device. A shaper is what gets a share of a budget. As a rule each QP has its own,
// and this stands for those of one group. If Shared is set, it is the single one that a process's QPs share under the pacer.
type Shapers struct {
	Route *budget.Route
	// Claim is what each shaper would ask for if it were busy.
	Claim  budget.Claim
	Count  int
	Shared bool
	Parts  []GroupPart
}

// GroupPart is some QPs of one of a device's groups.
type GroupPart struct {
	// Group is an index into the groups of the device's table.
	Group int
	QPNs  stream.QPNs
	// Ceiling is the most that each QP may have, whatever its shaper gets.
	Ceiling rdma.Kbps
}

// Shapers yields the shapers that would draw on budgets, as the device's agent would form them.
func (d *Device) Shapers(resolver *rules.DeviceResolver) iter.Seq[Shapers] {
	return func(yield func(Shapers) bool) {
		resolve := d.Resolving(resolver)
		routes := map[*rules.Resolution]*budget.Route{}
		var shared sharedShapers
		for i := range d.Table.Groups {
			group := &d.Table.Groups[i]
			r := resolve(group)
			if len(r.Drawn) == 0 || !r.Traits.Active(group.State) {
				continue
			}
			if routes[r] == nil {
				routes[r] = r.Route(&d.Target)
			}
			claim := r.Claim(group.Shaper.ApplicationKbps, budget.Hungry)
			if group.Pacer {
				for pid, qpns := range d.ByProcess(group.QPNs) {
					shared.add(pid, routes[r], claim, GroupPart{Group: i, QPNs: qpns, Ceiling: claim.Ceiling})
				}
				continue
			}
			whole := []GroupPart{{Group: i, QPNs: group.QPNs, Ceiling: claim.Ceiling}}
			if !yield(Shapers{Route: routes[r], Claim: claim, Count: group.QPNs.Len(), Parts: whole}) {
				return
			}
		}
		for _, s := range shared.all {
			if !yield(*s) {
				return
			}
		}
	}
}

// sharedShapers gathers the shapers that QPs share under the pacer: one for each process and each way of drawing on budgets.
type sharedShapers struct {
	all   []*Shapers
	byPID map[uint32][]*Shapers
}

// add puts some QPs of a process into their shaper, and makes that shaper if it is new. own is the claim of one QP alone.
func (s *sharedShapers) add(pid uint32, route *budget.Route, own budget.Claim, part GroupPart) {
	at := slices.IndexFunc(s.byPID[pid], func(known *Shapers) bool { return slices.Equal(known.Route.Draws, route.Draws) })
	if at < 0 {
		if s.byPID == nil {
			s.byPID = map[uint32][]*Shapers{}
		}
		at = len(s.byPID[pid])
		added := &Shapers{Route: route, Claim: budget.Claim{Want: budget.Hungry}, Count: 1, Shared: true}
		s.byPID[pid] = append(s.byPID[pid], added)
		s.all = append(s.all, added)
	}

	shaper := s.byPID[pid][at]
	shaper.Parts = append(shaper.Parts, part)
	shaper.Claim.Floor = max(shaper.Claim.Floor, own.Floor)
	shaper.Claim.Ceiling = min(shaper.Claim.Ceiling+own.Ceiling*rdma.Kbps(part.QPNs.Len()), rdma.MaxQPRate)
	if route.TableSlots != 0 { // the share will take an entry of the rate table
		shaper.Route = route
	}
}
