package devicesim

// direction is one of the two ways over a device's link. Each has the link's full speed.
type direction int

const (
	outbound direction = iota
	inbound
	directions
)

// claim is the bytes a second that one QP's messages would put on a link.
type claim struct {
	qp   *qp
	rate float64
}

// addLoad adds the QP's messages to the load on its own link and on its peer's.
func (q *qp) addLoad() {
	if q.pace == 0 {
		return
	}
	requests := q.pace * q.traffic.request.bytes
	responses := q.pace * q.traffic.responseBytes
	q.device.load[outbound] += requests
	q.device.load[inbound] += responses
	if q.peer != nil {
		q.peer.device.load[inbound] += requests
		q.peer.device.load[outbound] += responses
	}
}

// fitLink slows the QPs that use a full link, so that each gets an equal share or all that it asks.
func (d *Device) fitLink(way direction) {
	capacity := float64(d.info.Capabilities.LinkKbps.BytesPerSecond())
	if d.load[way] <= capacity {
		return
	}

	claims := make([]claim, 0, len(d.qps.all))
	for _, q := range d.qps.all {
		claims = appendClaim(claims, q, way == outbound)
		claims = appendClaim(claims, q.peer, way == inbound)
	}
	level := fairLevel(claims, capacity)
	for _, c := range claims {
		if c.rate > level {
			c.qp.pace *= level / c.rate
			c.qp.congested = true
		}
	}
}

// appendClaim adds the claim of a QP's requests, or else that of the responses to its READs.
func appendClaim(claims []claim, q *qp, requests bool) []claim {
	switch {
	case q == nil || q.pace == 0:
		return claims
	case requests:
		return append(claims, claim{q, q.pace * q.traffic.request.bytes})
	case q.traffic.responseBytes > 0:
		return append(claims, claim{q, q.pace * q.traffic.responseBytes})
	}
	return claims
}

// fairLevel is the max-min fair share: the claims, each cut to it, add up to the capacity.
func fairLevel(claims []claim, capacity float64) float64 {
	level := capacity / float64(max(len(claims), 1))
	for {
		left := capacity
		unmet := 0
		for _, c := range claims {
			if c.rate <= level {
				left -= c.rate
			} else {
				unmet++
			}
		}
		if unmet == 0 || left/float64(unmet) <= level {
			return level
		}
		level = left / float64(unmet)
	}
}
