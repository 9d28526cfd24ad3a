package query

import (
	"fmt"
	"slices"

	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// bottleneck is what holds a QP back, and a sentence that says so. The zero bottleneck is none found yet.
type bottleneck struct {
	kind    wire.Bottleneck
	message string
}

func blame(kind wire.Bottleneck, format string, args ...any) bottleneck {
	return bottleneck{kind, fmt.Sprintf(format, args...)}
}

// findBottleneck judges by the last report of a QP and of its peer, which is nil unless it is known.
func findBottleneck(qp, peer *endpoint) bottleneck {
	// Each check counts on those before it: the later ones need rates.
	for _, check := range []func(qp, peer *endpoint) bottleneck{byState, byReads, bySending, byUnseenPeer, byPeersRate} {
		if found := check(qp, peer); found.kind != "" {
			return found
		}
	}
	switch {
	case qp.Shaper.Reason == policy.NotShaping && qp.inSoftware():
		return blame(wire.Nothing, "Nothing holds it back: it sends %s, as its application goes round the pacer and its limit of %s.", qp.TxKbps.Rounded(), qp.Shaper.AppliedKbps.Rounded())
	case qp.Shaper.Reason == policy.NotShaping:
		return blame(wire.Nothing, "Nothing holds it back: it sends %s although its device confirmed a limit of %s.", qp.TxKbps.Rounded(), qp.Shaper.AppliedKbps.Rounded())
	case qp.Shaper.AppliedKbps != 0:
		return blame(wire.Nothing, "No shaper holds it back: it sends %s, below %s, and receives %s.", qp.sends().Rounded(), qp.limit(), qp.RxKbps.Rounded())
	}
	return blame(wire.Nothing, "No shaper holds it back: it has no limit, sends %s and receives %s.", qp.sends().Rounded(), qp.RxKbps.Rounded())
}

// byState finds a QP, or a peer, that cannot send at all. It also ends the search for a QP that has no present rates.
func byState(qp, peer *endpoint) bottleneck {
	// A QP that posts nothing in its state may still answer READs.
	answering := qp.measured() && qp.sends() > 0 && !qp.stopped()
	needsAcks := slices.Contains([]rdma.QPType{rdma.RC, rdma.XRCIni, rdma.SRD}, qp.Type)
	peerIsStopped := peer != nil && !peer.Stale && peer.stopped()
	switch {
	case qp.Stale:
		return blame(wire.Unknown, "Its host %s, so what it sends now is not known. %s", qp.absence, qp.lastKnown())
	case qp.State != rdma.RTS && qp.State != "" && !answering:
		return blame(wire.State, "Its state holds it back: it is in %s, and a QP sends only in RTS.", qp.State)
	case needsAcks && peerIsStopped:
		return blame(wire.State, "Its peer's state holds it back: %s is in %s, and acknowledges nothing.", peer, peer.State)
	case !qp.measured():
		return blame(wire.Unknown, "Its traffic has not been measured.")
	}
	return bottleneck{}
}

// byReads follows the data that a QP reads, which its peer transmits. Here and in bySending a full link
// comes before a shaper, as lifting the shaper would then change nothing.
func byReads(qp, peer *endpoint) bottleneck {
	rx := qp.RxKbps.Rounded()
	switch {
	case qp.reads == nil || !*qp.reads:
		return bottleneck{}
	case qp.in.holds(*qp.RxKbps):
		return blame(wire.Link, "Its device's link holds it back: it reads %s, and the %s link is full inbound.", rx, qp.in.speed)
	case peer.measured() && peer.out.holds(peer.sends()):
		return blame(wire.Link, "Its peer's link holds it back: it reads %s from %s, whose %s link is full outbound.", rx, peer, peer.out.speed)
	case peer.atLimit() && !peer.inSoftware():
		found := blame(wire.PeerShaper, "Its peer's shaper holds it back: it reads %s from %s, which sends under %s. READ data counts against the responder.", rx, peer, peer.limit())
		if qp.atLimit() {
			found.message += fmt.Sprintf(" What it sends itself is held to %s.", qp.limit())
		}
		return found
	}
	return bottleneck{}
}

// bySending follows what a QP transmits.
func bySending(qp, peer *endpoint) bottleneck {
	counted := qp.counted().Rounded()
	switch {
	case qp.out.holds(qp.sends()):
		return blame(wire.Link, "Its device's link holds it back: it sends %s, and the %s link is full outbound.", qp.sends().Rounded(), qp.out.speed)
	case peer.measured() && peer.in.holds(*peer.RxKbps):
		return blame(wire.Link, "Its peer's link holds it back: it sends %s to %s, whose %s link is full inbound.", qp.sends().Rounded(), peer, peer.in.speed)
	case !qp.atLimit() && qp.atSharedLimit():
		return blame(wire.OwnShaper, "The pacer holds it back: it sends %s of the %s that fill %s.", qp.TxKbps.Rounded(), qp.sentTogether.Rounded(), qp.sharedLimit())
	case !qp.atLimit():
		return bottleneck{}
	case qp.counted()*100 > qp.Shaper.AppliedKbps*overPercent:
		return blame(wire.OwnShaper, "Its own shaper should hold it back, with %s. It sent %s when last measured, which may be from before that limit.", qp.limit(), counted)
	case qp.inSoftware() && qp.counted() > qp.sends():
		return blame(wire.OwnShaper, "The pacer holds it back: it reads %s and sends %s, which both count against %s.", (qp.counted() - qp.sends()).Rounded(), qp.sends().Rounded(), qp.limit())
	case qp.inSoftware():
		return blame(wire.OwnShaper, "The pacer holds it back: it sends %s under %s.", counted, qp.limit())
	default:
		return blame(wire.OwnShaper, "Its own shaper holds it back: it sends %s under %s.", counted, qp.limit())
	}
}

// byUnseenPeer is for a QP that its own end does not hold back, and whose peer may, but has not been measured.
func byUnseenPeer(qp, peer *endpoint) bottleneck {
	const ownEnd = "It sends %s and receives %s, and nothing at its own end holds it back. "
	sends := qp.sends().Rounded()
	receives := qp.RxKbps.Rounded()
	mayRead := qp.reads == nil || *qp.reads
	switch {
	case peer == nil || peer.measured() || qp.Shaper.Reason == policy.NotShaping:
		return bottleneck{}
	case peer.Stale:
		return blame(wire.Unknown, ownEnd+"Whether its peer does is not known: that is %s, whose host %s. %s", sends, receives, peer, peer.absence, peer.lastKnown())
	case peer.Shaper.AppliedKbps != 0 && !peer.inSoftware() && mayRead:
		return blame(wire.Unknown, ownEnd+"Its peer, %s, has %s, and has not been measured.", sends, receives, peer, peer.limit())
	}
	return bottleneck{}
}

// byPeersRate is for a peer that sends at its limit to a QP that is not known to read from it.
func byPeersRate(qp, peer *endpoint) bottleneck {
	switch {
	case !peer.atLimit():
		return bottleneck{}
	case qp.reads == nil && *qp.TxKbps > 0 && !peer.inSoftware():
		return blame(wire.Unknown, "Its peer, %s, sends under %s. That holds this QP back only if it reads, which its host cannot tell.", peer, peer.limit())
	case peer.counted() > peer.sends():
		return blame(wire.Nothing, "Nothing holds back its own messages. Its peer, %s, reads from it under %s.", peer, peer.limit())
	}
	return blame(wire.Nothing, "Nothing holds back its own messages: it sends %s. The %s that it receives are its peer's, and %s sends under %s.",
		qp.sends().Rounded(), qp.RxKbps.Rounded(), peer, peer.limit())
}
