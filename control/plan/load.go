package plan

import (
	"cmp"
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// This file works out how budgets would be shared at the present load, in which busy QPs have what the others leave.

// demand is what the QPs of one device send and want. A QP is taken to want what it sends, or where it is held
// back, all that the link has.
type demand struct {
	device  *fleet.Device
	traffic stream.Traffic
	link    rdma.Kbps
	// sent is what all the QPs of each shared shaper send together.
	sent map[sharedShaper]rdma.Kbps
}

// sharedShaper tells a device's shared shapers apart as far as reports do.
type sharedShaper struct {
	pid, qps uint32
	rate     rdma.Kbps
}

// demandOf reads a device's demand from its measured rates.
func demandOf(d *fleet.Device, traffic stream.Traffic) *demand {
	dem := &demand{device: d, traffic: traffic, link: linkOf(d)}
	for i := range d.Table.Groups {
		group := &d.Table.Groups[i]
		if group.Shaper.SharedBy < 2 {
			continue
		}
		if dem.sent == nil {
			dem.sent = map[sharedShaper]rdma.Kbps{}
		}
		for pid, qpns := range d.ByProcess(group.QPNs) {
			tx, _, _ := traffic.Sum(qpns)
			dem.sent[sharedShaper{pid, group.Shaper.SharedBy, group.Shaper.SharedKbps}] += tx
		}
	}
	return dem
}

// linkOf is the speed of the device's link, or the highest rate there is if that is not known.
func linkOf(d *fleet.Device) rdma.Kbps {
	if speed := d.Description.Capabilities.LinkKbps; speed != nil {
		return *speed
	}
	return rdma.MaxQPRate
}

// each calls visit for every QP among qpns that was measured. The QPs must be of this group.
func (d *demand) each(group *stream.QPGroup, qpns stream.QPNs, visit func(sent, wanted rdma.Kbps)) {
	shaper := &group.Shaper
	visitAll := func(qpns stream.QPNs, shaperIsFull bool) {
		for tx := range d.traffic.Among(qpns) {
			heldBack := tx.Fills(shaper.AppliedKbps) || shaperIsFull && tx > 0
			if heldBack {
				visit(tx, max(d.link, tx))
			} else {
				visit(tx, tx)
			}
		}
	}

	if shaper.SharedBy < 2 {
		visitAll(qpns, false)
		return
	}

	for pid, run := range d.device.ByProcess(qpns) {
		together := d.sent[sharedShaper{pid, shaper.SharedBy, shaper.SharedKbps}]
		visitAll(run, together.Fills(shaper.SharedKbps))
	}
}

// loadForecast shares out the budgets at the present load, on one side of the change. QPs that were not measured
// are left out, so it errs towards more traffic for the others. QPs on devices that are not among the draft's are taken
// to keep their present limits. A nil loadForecast does nothing.
type loadForecast struct {
	*budget.Forecast
	side *side
}

// load is some like shapers, and what is to be sent through them.
type load struct {
	shapers *budget.Expected
	count   int
	senders []senders
}

// senders are some QPs of a group, and what they want together.
type senders struct {
	group  *stream.QPGroup
	qps    int
	wanted rdma.Kbps
}

func (s *senders) add(wanted rdma.Kbps) {
	s.qps++
	s.wanted += wanted
}

func (s *senders) mean() rdma.Kbps { return s.wanted / rdma.Kbps(max(s.qps, 1)) }

// add takes in one device's demand. The devices of one host must come in a row.
func (f *loadForecast) add(dem *demand) (loads []load) {
	if f == nil {
		return nil
	}

	d := f.side.view(dem.device)
	for shapers := range d.Shapers(f.side.resolverFor(d)) {
		senders := dem.sendersOf(shapers.Parts)
		if shapers.Shared {
			loads = append(loads, f.claim(d.Host, shapers, 1, senders))
			continue
		}
		for i := range senders {
			loads = append(loads, f.claim(d.Host, shapers, senders[i].qps, senders[i:i+1]))
		}
	}
	return loads
}

// sendersOf sorts each part's QPs into those that are held back and the others. Those that want least come first.
func (d *demand) sendersOf(parts []fleet.GroupPart) (all []senders) {
	for _, part := range parts {
		group := &d.device.Table.Groups[part.Group]
		satisfied := senders{group: group}
		held := senders{group: group}
		d.each(group, part.QPNs, func(sent, wanted rdma.Kbps) {
			if wanted > sent {
				held.add(min(wanted, part.Ceiling))
			} else {
				satisfied.add(min(wanted, part.Ceiling))
			}
		})
		all = append(all, satisfied, held)
	}

	all = slices.DeleteFunc(all, func(s senders) bool { return s.qps == 0 })
	slices.SortStableFunc(all, func(a, b senders) int { return cmp.Compare(a.mean(), b.mean()) })
	return all
}

// claim adds count shapers to the forecast. Each wants an equal part of what the senders want in all.
func (f *loadForecast) claim(host string, shapers fleet.Shapers, count int, through []senders) load {
	var wanted rdma.Kbps
	for _, s := range through {
		wanted += s.wanted
	}
	each := wanted / rdma.Kbps(count)
	shapers.Claim.Want = min(max(each, budget.Idle), budget.Hungry)

	expected := f.Add(host, shapers.Route, shapers.Claim, count)
	return load{shapers: expected, count: count, senders: through}
}

func (f *loadForecast) solve() {
	if f != nil {
		f.Solve()
	}
}

// sendsOf returns what each group would send, once the forecast is solved. A shaper's share is divided evenly
// among its QPs, and what a QP does not want goes to the others.
func sendsOf(loads []load) map[*stream.QPGroup]rdma.Kbps {
	sends := make(map[*stream.QPGroup]rdma.Kbps, len(loads))
	for _, l := range loads {
		left := rdma.Kbps(l.shapers.Allotment().Share) * rdma.Kbps(l.count)
		waiting := 0
		for _, s := range l.senders {
			waiting += s.qps
		}
		for _, s := range l.senders {
			evenPart := left / rdma.Kbps(waiting) * rdma.Kbps(s.qps)
			sent := min(s.wanted, evenPart)
			sends[s.group] += sent
			left -= sent
			waiting -= s.qps
		}
	}
	return sends
}
