package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"qpacer/agent/core"
	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// drasticCut is the factor of a fall in traffic that draws a warning. A wrong unit makes one of 1,000.
const drasticCut = 10

// Draft is a plan that lacks its traffic. Rates are in no snapshot, and a write must not hold its lock while
// they are read. So the caller passes those of Devices to Measure, in order, and then calls Complete.
type Draft struct {
	*wire.Plan
	devices []DeviceOnHost
	flows   map[flowKey]*flow
	// was and will are nil where the change moves no share.
	was, will *loadForecast
}

// DeviceOnHost is a device with QPs whose limit the plan may change, or that share a pool with those.
type DeviceOnHost struct {
	Host   *fleet.Host
	Device *fleet.Device
	*deviceTraffic
}

// deviceTraffic is what a draft keeps of one device: the QPs that the change affects, and the device's
// loads in the forecasts before and after the change.
type deviceTraffic struct {
	affected  []affected
	was, will []load
}

// affected is some QPs of a group whose limit changes, or may.
type affected struct {
	group *stream.QPGroup
	qps   int
	// skipped is how many QPs of the group come before them.
	skipped int
	flow    *flow
	// most is the highest limit that each can get, or 0 for none.
	most rdma.Kbps
	// shares is set where they get what their budgets give them, which a forecast must say.
	shares bool
	// onlyByLoad is set where their limit would stay as it is if all QPs were busy, but may change at the present load.
	onlyByLoad bool
	// Measure sets these. The sums are over the measured QPs.
	measured     int
	sent, wanted rdma.Kbps
}

// flowKey names the policy that would limit some QPs, on one device if that is its budget's scope.
type flowKey struct {
	policy string
	device *fleet.Device
}

// flow is the traffic of the affected QPs under one policy.
type flow struct {
	// before is what they send now.
	before rdma.Kbps
	// These are the most that they can send after the change, by their links alone and by their limits alone.
	withinLinks, withinLimits rdma.Kbps
}

// noteTraffic notes which QPs' rates the plan needs. The predictions for one group must come in a row, in
// the order of their QPs' numbers.
func (p *planner) noteTraffic(d *device, prediction *core.Prediction, o outlook) {
	if group := (placedGroup{d.Device, prediction.Group}); p.lastGroup != group {
		p.lastGroup = group
		p.qpsOfGroup = 0
	}

	qps := affected{group: prediction.Group, qps: prediction.QPs, skipped: p.qpsOfGroup, most: prediction.Will.Limit.Rate()}
	p.qpsOfGroup += prediction.QPs
	limits := o.compare(prediction)
	qps.onlyByLoad = limits.same()
	if qps.onlyByLoad && !limits.allBusy {
		return
	}

	key := flowKey{policy: prediction.Will.Policy}
	if o.will != 0 && qps.most != 0 {
		qps.shares = true
		qps.most = prediction.Resolution.Ceiling
		key.policy = prediction.Shaper.Budget
		if binding := p.after.Policy(key.policy); binding != nil && binding.Scope == policy.ScopeDevice {
			key.device = d.Device
		}
	}

	if o.was+o.will != 0 {
		p.noteMovedBudgets(prediction)
	}
	p.draft.addAffected(d, key, qps)
}

// addAffected puts some QPs into their flow. All calls for one device must come in a row.
func (d *Draft) addAffected(on *device, key flowKey, qps affected) {
	if d.flows[key] == nil {
		d.flows[key] = &flow{}
	}
	qps.flow = d.flows[key]

	if n := len(d.devices); n == 0 || d.devices[n-1].Device != on.Device {
		d.devices = append(d.devices, DeviceOnHost{Host: on.host, Device: on.Device, deviceTraffic: &deviceTraffic{}})
	}
	last := d.devices[len(d.devices)-1]
	last.affected = append(last.affected, qps)

	if !qps.onlyByLoad {
		d.Traffic.QPs += qps.qps
	}
}

func (p *planner) noteMovedBudgets(prediction *core.Prediction) {
	for _, name := range prediction.Group.Shaper.Budgets {
		p.moved[name] = true
	}
	for _, name := range prediction.Shaper.Budgets {
		p.moved[name] = true
	}
}

// Devices returns the devices whose rates the plan needs.
func (d *Draft) Devices() []DeviceOnHost { return d.devices }

// Measure takes in the rates of one of Devices.
func (d *Draft) Measure(device DeviceOnHost, traffic stream.Traffic) {
	demand := demandOf(device.Device, traffic)
	for i := range device.affected {
		qps := &device.affected[i]
		qpns := qps.group.QPNs.Part(qps.skipped, qps.qps)
		demand.each(qps.group, qpns, func(sent, wanted rdma.Kbps) {
			qps.measured++
			qps.sent += sent
			qps.wanted += min(wanted, cmp.Or(qps.most, wanted))
		})
	}
	if reached(device.Host, device.Device) {
		device.was = d.was.add(demand)
		device.will = d.will.add(demand)
	}
}

// Complete sums up the traffic, and warns of each policy that cuts it drastically.
func (d *Draft) Complete() {
	d.was.solve()
	d.will.solve()
	for _, device := range d.devices {
		d.sumUp(device)
	}

	if raised := d.Changes.RaisedByLoad; raised > 0 {
		warning := fmt.Sprintf("at the present load this raises the limit of %s, which could use what others leave.", Count(raised, "QP"))
		d.Warnings = slices.Insert(d.Warnings, 0, warning)
	}

	if d.Traffic.MeasuredQPs == 0 && d.Traffic.QPs > 0 {
		return // the traffic stays unknown
	}

	var all cut
	byPolicy := map[string]cut{}
	for key, f := range d.flows {
		all = all.plus(f)
		byPolicy[key.policy] = byPolicy[key.policy].plus(f)
	}
	d.Traffic.BeforeKbps = &all.before
	d.Traffic.AfterKbps = &all.after
	d.Warnings = slices.Insert(d.Warnings, 0, drasticCutWarnings(byPolicy)...)
}

// cut is the traffic of some flows now, and the most that it will be after the change.
type cut struct{ before, after rdma.Kbps }

func (c cut) plus(f *flow) cut {
	return cut{before: c.before + f.before, after: c.after + min(f.withinLinks, f.withinLimits)}
}

func drasticCutWarnings(byPolicy map[string]cut) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(byPolicy)) {
		c := byPolicy[name]
		if name != "" && c.after*drasticCut < c.before {
			warnings = append(warnings, fmt.Sprintf("policy %q cuts its QPs' traffic from %s to at most %s, less than a tenth. Check the rate and its unit.",
				name, c.before.Rounded(), c.after.Rounded()))
		}
	}
	return warnings
}

// linkUse is what the QPs of one flow send over one device's link, and what they want to. They share the link,
// whatever their groups.
type linkUse struct{ sent, wanted rdma.Kbps }

// sumUp adds one device's QPs to their flows.
func (d *Draft) sumUp(device DeviceOnHost) {
	if len(device.affected) == 0 {
		return
	}

	was := sendsOf(device.was)
	will := sendsOf(device.will)
	onLink := map[*flow]linkUse{}
	for _, qps := range device.affected {
		after := qps.wanted
		if sends, known := will[qps.group]; known && qps.shares {
			after = qps.partOf(sends)
		}
		if qps.onlyByLoad {
			sends, known := was[qps.group]
			before := qps.partOf(sends)
			if !known || alike(before, after) {
				continue
			}
			d.countByLoad(qps.qps, before, after)
			d.Traffic.QPs += qps.qps
		}
		d.Traffic.MeasuredQPs += qps.measured
		qps.flow.withinLimits += after

		use := onLink[qps.flow]
		use.sent += qps.sent
		use.wanted += qps.wanted
		onLink[qps.flow] = use
	}

	for f, sum := range onLink {
		f.before += sum.sent
		// A device with several ports can be sending more than one link carries.
		f.withinLinks += min(sum.wanted, max(linkOf(device.Device), sum.sent))
	}
}

// partOf returns these QPs' part of what their whole group sends.
func (a *affected) partOf(sends rdma.Kbps) rdma.Kbps {
	return rdma.Kbps(float64(sends) * float64(a.qps) / float64(a.group.QPNs.Len()))
}

// countByLoad counts QPs as lowered or raised, by whether they would send less or more than before.
func (d *Draft) countByLoad(qps int, before, after rdma.Kbps) {
	if after < before {
		d.Changes.Lowered += qps
		d.Changes.LoweredByLoad += qps
	} else {
		d.Changes.Raised += qps
		d.Changes.RaisedByLoad += qps
	}
}
