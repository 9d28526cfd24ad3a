package ingest

import (
	"fmt"
	"time"

	"qpacer/control/plan"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// withReason counts the QPs that have a reason under some policy, or under none, and names one of them.
func withReason(table *stream.QPTable, reason policy.Reason) (qps int, example uint32) {
	for i := range table.Groups {
		group := &table.Groups[i]
		found := group.Shaper.Reason == reason
		for standing := range group.Standings {
			found = found || standing.Reason == reason
		}
		if found {
			qps += group.QPNs.Len()
			example = group.QPNs[0]
		}
	}
	return qps, example
}

// watchLimits raises the findings for limits that do not hold.
func (d *watchedDevice) watchLimits(table *stream.QPTable, now time.Time) {
	d.note(wire.OverLimit, now, describeOverLimit(table))
	d.watchCalls(table, now)
	d.watchRestoring(table, now)

	d.lifted = nil
	for _, group := range table.Groups {
		if IsResidual(&group.Shaper, d.Description) {
			d.lifted = append(d.lifted, group)
		}
	}
	if d.lifted == nil {
		d.note(wire.ResidualLimit, now, "")
	}
}

func describeOverLimit(table *stream.QPTable) string {
	qps, example := withReason(table, policy.NotShaping)
	switch {
	case qps == 0:
		return ""
	case table.Find(example).Shaper.Mechanism == policy.Software:
		return fmt.Sprintf("%s got past a software limit, such as QP %d, whose application goes round the pacer. Have it use the standard verbs.", plan.Count(qps, "QP"), example)
	}
	return fmt.Sprintf("%s sent more than the limit that the device confirmed, such as QP %d. Reset the device, and report it to its vendor.", plan.Count(qps, "QP"), example)
}

// watchCalls puts the calls that do not succeed down to one process or to the device.
func (d *watchedDevice) watchCalls(table *stream.QPTable, now time.Time) {
	hung := &stream.QPTable{}
	for _, group := range table.Groups {
		if group.OwnerHangs {
			hung.Groups = append(hung.Groups, group)
		}
	}
	var processStalled, deviceFailing string
	if qps, example := withReason(hung, policy.DeviceError); qps > 0 {
		owner := d.roster.Complete(rdma.QP{QPN: example}).Owner
		processStalled = fmt.Sprintf("the agent's calls for the process %q (PID %d) do not return, so the limit of %s cannot be set or lifted, such as QP %d. "+
			"The device has given no error. Resume or end the process if it is stopped, and otherwise check the host's kernel log.", owner.Comm, owner.PID, plan.Count(qps, "QP"), example)
	} else if qps, example := withReason(table, policy.DeviceError); qps > 0 {
		deviceFailing = fmt.Sprintf("the device takes no command, so the limit of %s cannot be set or lifted, such as QP %d. "+
			"The agent keeps trying. Check the host's kernel log.", plan.Count(qps, "QP"), example)
	}
	d.note(wire.ProcessStalled, now, processStalled)
	d.note(wire.DeviceFailing, now, deviceFailing)
}

// IsResidual reports whether a lifted limit has left a shaper that is slower than the link.
func IsResidual(shaper *policy.Shaper, device rdma.Device) bool {
	link := device.Capabilities.LinkKbps
	return shaper.Reason == policy.LiftedToMax && (link == nil || shaper.AppliedKbps < *link)
}

// SendingAtLimit counts those of a group's QPs that send all that their limit allows, and names one of them.
func SendingAtLimit(group *stream.QPGroup, traffic stream.Traffic) (qps int, example uint32) {
	for qpn := range group.QPNs.All {
		if tx, _, _ := traffic.Of(qpn); tx.Fills(group.Shaper.AppliedKbps) {
			qps++
			example = qpn
		}
	}
	return qps, example
}

// watchResidualLimits raises residual_limit while a QP sends all that the remains of a lifted limit allow.
func (d *watchedDevice) watchResidualLimits(traffic stream.Traffic, now time.Time) {
	var held int
	var detail string
	for i := range d.lifted {
		if qps, example := SendingAtLimit(&d.lifted[i], traffic); qps > 0 {
			held += qps
			detail = fmt.Sprintf("a lifted limit still holds %s at %s, such as QP %d. The device keeps a shaper until the QP is reset, so have the application reconnect.",
				plan.Count(held, "QP"), d.lifted[i].Shaper.AppliedKbps, example)
		}
	}
	d.note(wire.ResidualLimit, now, detail)
}
