package core

import (
	"qpacer/internal/rules"
	"qpacer/internal/stream"
)

// This file describes a device's QPs for a report.

// qpTableOf folds a device's QPs into groups, of which there will be about so many.
func qpTableOf(d *device, expected int) *stream.QPTable {
	table := &stream.QPTable{Groups: make([]stream.QPGroup, 0, expected)}
	groups := make(map[condition]int, expected)
	oneOwnerHangs := d.dispatcher.failing() && !d.listings.blind() && d.qps.oneOwnerHangs()
	var last *qp
	var at int
	for _, q := range d.qps {
		if last == nil || q.condition != last.condition {
			var known bool
			at, known = groups[q.condition]
			if !known {
				at = len(table.Groups)
				groups[q.condition] = len(table.Groups)
				table.Groups = append(table.Groups, q.group(d))
				table.Groups[at].OwnerHangs = q.hung && oneOwnerHangs
			}
		}
		last = q
		table.Groups[at].QPNs = table.Groups[at].QPNs.Append(q.qpn)
	}
	return table
}

func (q *qp) group(d *device) stream.QPGroup {
	group := stream.QPGroup{Class: *q.resolution.Class(), State: q.state, Receivers: q.flow.has(receives), Estimated: q.flow.has(estimated)}
	group.Shaper, group.Others = q.status(d)
	if q.flow.has(readsKnown) {
		group.Reads = new(q.flow.has(reads))
	}
	return group
}

// roster has what a QPTable leaves out.
func (l qpList) roster(resolver *rules.DeviceResolver) *stream.Roster {
	var writer stream.RosterWriter
	members := map[identity]uint32{}
	for _, q := range l {
		who := *q.identity
		member, known := members[who]
		if !known {
			member = writer.Member(who.Owner, who.Labels.Only(func(key string) bool { return !resolver.Sees(key) }))
			members[who] = member
		}
		writer.QP(q.qpn, member, q.peer)
	}
	return writer.Roster()
}
