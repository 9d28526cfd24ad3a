package devicesim

// direction is one of the two ways over a device's link. Each has the link's full speed.
type direction int

const (
	outbound direction = iota
	inbound
	directions
)

// demand is the bytes a second that one QP's messages would take of a link or a bucket.
type demand struct {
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

	demands := make([]demand, 0, len(d.qps.all))
	for _, q := range d.qps.all {
		// Requests go out from the QP that makes them, and the responses to its READs come in.
		demands = appendDemand(demands, q, way == outbound)
		demands = appendDemand(demands, q.peer, way == inbound)
	}

	level := fairLevel(demands, capacity)
	for _, c := range demands {
		if c.rate > level {
			c.qp.pace *= level / c.rate
			c.qp.congested = true
		}
	}
}

// appendDemand adds the demand of a QP's requests, or else that of the responses to its READs.
func appendDemand(demands []demand, q *qp, requests bool) []demand {
	switch {
	case q == nil || q.pace == 0:
		return demands
	case requests:
		return append(demands, demand{q, q.pace * q.traffic.request.bytes})
	case q.traffic.responseBytes > 0:
		return append(demands, demand{q, q.pace * q.traffic.responseBytes})
	}
	return demands
}

// fairLevel is the max-min fair share: the demands, each cut to it, add up to the capacity.
func fairLevel(demands []demand, capacity float64) float64 {
	level := capacity / float64(max(len(demands), 1))
	for {
		left := capacity
		unmet := 0
		for _, c := range demands {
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
