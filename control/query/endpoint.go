package query

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	// overPercent of a limit or of a link's speed is more than an error in the measurement could explain.
	overPercent = 105
	// A full link slows only its fastest QPs, which are those with fastestPercent of the highest rate.
	fastestPercent = 95
)

// endpoint is one end of a connection, with the load on its device's link.
type endpoint struct {
	wire.QP
	device *rdma.Device
	// reads is whether its own READs bring it data, or nil where its host cannot tell.
	reads   *bool
	out, in linkLoad
	// sentTogether is the rate of all the QPs that spend from its shaper, if that is shared.
	sentTogether rdma.Kbps
	// absence says why the QP is stale. It completes a sentence that begins "Its host".
	absence string
}

// linkLoad is the measured traffic over one direction of a device's link.
type linkLoad struct{ speed, total, fastest rdma.Kbps }

func newEndpoint(qp wire.QP, reads *bool, d Located, traffic stream.Traffic) *endpoint {
	e := &endpoint{QP: qp, device: &d.Description, reads: reads, absence: describeAbsence(d.Host)}
	if speed := d.Description.Capabilities.LinkKbps; speed != nil {
		e.out.speed = *speed
		e.in.speed = *speed
	}
	for out, in := range traffic.OnLink {
		e.out.add(out)
		e.in.add(in)
	}
	return e
}

func describeAbsence(h *fleet.Host) string {
	if h.Connected() {
		return "is unverified"
	}
	absence := "is cut off"
	if h.Drained() {
		absence = "is drained"
	}
	if h.LastSeen != nil {
		absence += " and was last heard from at " + h.LastSeen.UTC().Format(time.RFC3339)
	}
	return absence
}

func (l *linkLoad) add(rate rdma.Kbps) {
	l.total += rate
	l.fastest = max(l.fastest, rate)
}

// holds reports whether the link slows a QP that has this rate on it. More traffic than one link carries
// is that of several ports, and which of them is full is not known.
func (l *linkLoad) holds(rate rdma.Kbps) bool {
	isOneFullLink := l.total.Fills(l.speed) && l.total*100 <= l.speed*overPercent
	isAmongFastest := rate*100 >= l.fastest*fastestPercent
	return isOneFullLink && isAmongFastest
}

// measured reports whether the end, which may be nil, has rates.
func (e *endpoint) measured() bool { return e != nil && e.TxKbps != nil }

// sends is what leaves by the link of an end that is measured.
func (e *endpoint) sends() rdma.Kbps { return *cmp.Or(e.LinkTxKbps, e.TxKbps) }

// counted is the rate that counts against the end's limit.
func (e *endpoint) counted() rdma.Kbps {
	if e.inSoftware() {
		return *e.TxKbps
	}
	return e.sends()
}

func (e *endpoint) atLimit() bool {
	return e.measured() && e.counted().Fills(e.Shaper.AppliedKbps) && e.Shaper.Reason != policy.NotShaping
}

// atSharedLimit reports whether the end is among those that fill their shared shaper. QPs are served in
// turn, so one that sends much less than an even part gets all that it asks for.
func (e *endpoint) atSharedLimit() bool {
	full := e.Shaper.Shared() && e.sentTogether.Fills(e.Shaper.SharedKbps) && e.Shaper.Reason != policy.NotShaping
	return full && e.measured() && *e.TxKbps >= e.Shaper.PartKbps()/2
}

// sharedLimit names the end's shared shaper.
func (e *endpoint) sharedLimit() string {
	source := "its budgets"
	if e.Shaper.Budget != "" {
		source = fmt.Sprintf("budget %q", e.Shaper.Budget)
	}
	return fmt.Sprintf("a share of %s from %s, shared by %d QPs of its process", e.Shaper.SharedKbps.Rounded(), source, e.Shaper.SharedBy)
}

// inSoftware reports whether the pacer holds the end's limit. It charges READ data to the reader, and never to the responder.
func (e *endpoint) inSoftware() bool { return e != nil && e.Shaper.Mechanism == policy.Software }

// stopped reports whether the end is in a state in which it neither sends nor answers.
func (e *endpoint) stopped() bool {
	return slices.Contains([]rdma.QPState{rdma.Reset, rdma.Init, rdma.Err}, e.State)
}

func (e *endpoint) String() string { return fmt.Sprintf("QP %d on %s/%s", e.QPN, e.Host, e.Device) }

// lastKnown is a sentence about a stale end.
func (e *endpoint) lastKnown() string {
	limit := "no limit"
	if e.Shaper.AppliedKbps != 0 {
		limit = e.limit()
	}
	return fmt.Sprintf("When last reported, it was in %s and had %s.", e.State, limit)
}

// limit names the end's limit, which it must have, and where that comes from.
func (e *endpoint) limit() string {
	rate := e.Shaper.AppliedKbps.Rounded()
	name := e.Shaper.AppliedPolicy
	switch originOf(&e.Shaper, e.device) {
	case fromBudget:
		if e.Shaper.Shared() {
			return e.sharedLimit()
		}
		return fmt.Sprintf("a share of %s from budget %q", rate, name)
	case fromCap:
		return fmt.Sprintf("a limit of %s from policy %q", e.Shaper.AppliedKbps, name)
	case fromDevice:
		return fmt.Sprintf("a limit of %s, the device's maximum for a QP that has any", rate)
	case fromLifting:
		return fmt.Sprintf("a lifted limit of %s, the device's maximum", rate)
	default:
		return fmt.Sprintf("its application's limit of %s", e.Shaper.AppliedKbps)
	}
}

// limitOrigin is what keeps a QP's limit from being higher.
type limitOrigin uint8

const (
	noLimit limitOrigin = iota
	fromApplication
	// fromDevice: its policies would allow more than the device's shaper can be set to.
	fromDevice
	fromLifting
	fromBudget
	fromCap
)

func originOf(shaper *policy.Shaper, device *rdma.Device) limitOrigin {
	pacing := device.Capabilities.RateLimit
	atMaximum := shaper.Mechanism == policy.Hardware && pacing != nil && shaper.AppliedKbps == pacing.MaxKbps
	isShare := slices.Contains(shaper.Budgets, shaper.AppliedPolicy)
	switch {
	case shaper.AppliedKbps == 0:
		return noLimit
	case shaper.AppliedKbps == shaper.ApplicationKbps:
		return fromApplication
	case shaper.AppliedPolicy == "" && atMaximum:
		return fromLifting
	case shaper.AppliedPolicy == "":
		return fromApplication
	case atMaximum && (isShare || shaper.Reason == policy.Clamped):
		return fromDevice
	case isShare:
		return fromBudget
	}
	return fromCap
}
